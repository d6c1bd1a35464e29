package io.ferroverbs.netty;

import io.ferroverbs.Ferroverbs;
import java.io.IOException;

/** Tells whether the transport can run here. It needs no adapter for that. */
public final class Rdma {
  private Rdma() {}

  /** Tells whether the native library loads. */
  public static boolean isAvailable() {
    return unavailabilityCause() == null;
  }

  /** Returns why the native library does not load, with the remedy, or null. */
  public static Throwable unavailabilityCause() {
    try {
      Ferroverbs.ensureAvailable();
      return null;
    } catch (IOException unavailable) {
      return unavailable;
    }
  }

  /**
   * Loads the native library.
   *
   * @throws UnsatisfiedLinkError if it does not load, as Netty's own transports do
   */
  public static void ensureAvailability() {
    Throwable cause = unavailabilityCause();
    if (cause != null) {
      throw (Error) new UnsatisfiedLinkError(cause.getMessage()).initCause(cause);
    }
  }
}
