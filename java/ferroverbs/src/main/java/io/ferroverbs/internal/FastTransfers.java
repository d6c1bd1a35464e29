package io.ferroverbs.internal;

/** The native methods that every transfer goes through. None throws, so see Checks.succeeded. */
public final class FastTransfers {
  private FastTransfers() {}

  /** As the start of NativeRequests, for a request with no array. */
  public static native long start(long worker, long peer, long order);

  /** Returns how many requests have finished, or a negative number if there was no work at all. */
  public static native int poll(long worker, long into, int most);

  /** Returns how many notices there were. */
  public static native int probe(long worker, long peer, long into, int most);
}
