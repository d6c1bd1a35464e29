package io.ferroverbs.cli;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;

/** What each end of {@code perf} passes as private data: the trial, and where its own memory is. */
record Greeting(Trial trial, Connection.Remote outbox, Connection.Remote inbox) {
  private static final int MAGIC = 0x46_56_50_46;
  private static final byte VERSION = 1;
  private static final int HEADER = Integer.BYTES + 1;
  private static final int BYTES =
      HEADER + 3 + 3 * Integer.BYTES + 2 * (Long.BYTES + Integer.BYTES);

  /** The answer to what could not be read, from which the client learns the version. */
  static byte[] refusal() {
    return ByteBuffer.allocate(HEADER).putInt(MAGIC).put(VERSION).array();
  }

  byte[] encode() {
    return ByteBuffer.allocate(BYTES)
        .put(refusal())
        .put((byte) trial.operation().ordinal())
        .put((byte) trial.metric().ordinal())
        .put((byte) (trial.isLast() ? 1 : 0))
        .putInt(trial.size())
        .putInt(trial.depth())
        .putInt((int) trial.time().toMillis())
        .putLong(outbox.address())
        .putInt(outbox.key())
        .putLong(inbox.address())
        .putInt(inbox.key())
        .array();
  }

  static Greeting decode(String peer, byte[] privateData) throws IOException {
    // Adapters pad private data with zeroes, so what is missing reads the same everywhere.
    ByteBuffer bytes = ByteBuffer.wrap(Arrays.copyOf(privateData, BYTES));
    if (bytes.getInt() != MAGIC) {
      throw new IOException(peer + " is not ferroverbs perf");
    }
    byte version = bytes.get();
    if (version != VERSION) {
      throw new IOException(
          peer + " speaks version " + version + " of perf's protocol, and this end " + VERSION);
    }
    try {
      Trial.Operation operation = Trial.Operation.values()[bytes.get()];
      Trial.Metric metric = Trial.Metric.values()[bytes.get()];
      boolean isLast = bytes.get() != 0;
      return new Greeting(
          new Trial(
              operation,
              metric,
              bytes.getInt(),
              bytes.getInt(),
              Duration.ofMillis(bytes.getInt()),
              isLast),
          new Connection.Remote(bytes.getLong(), bytes.getInt()),
          new Connection.Remote(bytes.getLong(), bytes.getInt()));
    } catch (IndexOutOfBoundsException | IllegalArgumentException nonsense) {
      throw new IOException(peer + " names no valid trial: " + nonsense.getMessage(), nonsense);
    }
  }
}
