package io.ferroverbs.transfer;

import java.net.InetSocketAddress;
import java.util.Optional;

/**
 * A hook that may reject a client, before that can send anything or reach any memory.
 *
 * <p>It runs for one client at a time, on whichever thread drives the worker, and should be quick.
 * It may use the worker.
 */
@FunctionalInterface
public interface Admission {
  /**
   * Returns why a client is rejected, of which that is told up to 141 bytes, or nothing to admit
   * it. If this throws, the client is rejected and the exception is logged.
   *
   * @param introduction what the client gave to {@link WorkerOptions#setIntroduction}
   */
  Optional<String> rejection(InetSocketAddress address, byte[] introduction);
}
