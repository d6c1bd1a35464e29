package io.ferroverbs.internal;

/**
 * Native methods for posting and polling. None throws: {@link Abi#FAILED} stands for a failure, and
 * a positive result of a post for a refusal.
 */
public final class FastPath {
  private FastPath() {}

  /** The kind is one of the LIST constants of Abi, and must be true of the list. */
  public static native int post(int kind, long queue, long list);

  /** Returns the post's answer in the high half. If that is zero, the poll's is in the low half. */
  public static native long postAndPoll(
      int kind, long queue, long list, long completionQueue, long completions, int most);

  public static native int poll(long queue, long completions, int most);

  public static native int arm(long queue, boolean solicitedOnly);
}
