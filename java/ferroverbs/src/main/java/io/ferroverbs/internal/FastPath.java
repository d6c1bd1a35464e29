package io.ferroverbs.internal;

/**
 * Native methods for posting and polling. None throws: {@link Abi#FAILED} stands for a failure, and
 * a positive result of a post for a refusal.
 */
public final class FastPath {
  private FastPath() {}

  /** Only for a reliable queue pair, and a list with no inline request. */
  public static native int postSend(long queuePair, long list);

  public static native int postSendChecked(long queuePair, long list);

  public static native int postReceive(long queuePair, long list);

  public static native int postSharedReceive(long queue, long list);

  public static native int poll(long queue, long completions, int most);

  public static native int arm(long queue, boolean solicitedOnly);
}
