package io.ferroverbs.internal;

/**
 * The native methods that a stream's direct buffers go through. None throws, so see
 * Checks.succeeded. Each answers a count, or Abi.WOULD_BLOCK.
 */
public final class FastStreams {
  private FastStreams() {}

  /** A count of zero is the end of the input. */
  public static native int read(long stream, long address, int length, boolean mapsFile);

  /** If it has more and all is taken, that may wait for the next write. */
  public static native int write(
      long stream, long address, int length, boolean mapsFile, boolean hasMore);

  /**
   * Gives a token and its readiness, as two longs, for each. For a thread that will park, it only
   * arms.
   */
  public static native int select(
      long selector, long nanos, boolean willPark, long address, int most);
}
