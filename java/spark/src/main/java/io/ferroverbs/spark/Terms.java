package io.ferroverbs.spark;

import io.ferroverbs.transfer.WorkerOptions;
import java.time.Duration;

/**
 * What an executor's two workers have in common.
 *
 * @param secret null unless Spark authenticates
 * @param patience how long a connection may be silent, as for Spark's own
 */
record Terms(Settings settings, byte[] secret, Duration patience) {
  static final int MOST_PEERS = 8192;

  /** Bulk is read in place, and thousands of connections make every packet's memory count. */
  private static final int PACKET = 1024;

  WorkerOptions options() {
    WorkerOptions options =
        new WorkerOptions()
            .setMaxPeers(MOST_PEERS)
            .setPacketSize(PACKET)
            .setTimeout(settings.connectTimeout());
    if (!settings.device().isEmpty()) {
      options.setDevice(settings.device());
    }
    return secret == null ? options : options.setSecret(secret);
  }

  /** Whether something has been silent for too long. To Spark a timeout of zero is none. */
  boolean isOverdue(long since, long now) {
    return !patience.isZero() && now - since > patience.toNanos();
  }
}
