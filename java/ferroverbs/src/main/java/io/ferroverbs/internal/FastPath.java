package io.ferroverbs.internal;

/**
 * Native methods for posting and polling. None throws: {@link Abi#FAILED} stands for a failure, and
 * a positive result of a post for a refusal. One below {@link Abi#APPROVED} tells how many requests
 * may skip the checks from then on.
 */
public final class FastPath {
  private FastPath() {}

  /** Returns where a handle's object is guarded. Passing that on saves looking it up. */
  public static native long slotOf(long handle);

  /** The kind is one of the LIST constants of Abi, and must be true of the list. */
  public static native int post(int kind, long queue, long list);

  public static native int postApprovedSends(long queue, long slot, long list);

  public static native int postApprovedReceives(long queue, long slot, long list);

  /** Returns the post's answer in the high half. If it has succeeded, the poll's is in the low. */
  public static native long postAndPoll(
      int kind, long queue, long list, long polled, long polledSlot, long completions, int most);

  public static native long postApprovedSendsAndPoll(
      long queue, long slot, long list, long polled, long polledSlot, long completions, int most);

  public static native int poll(long queue, long slot, long completions, int most);

  public static native int arm(long queue, boolean solicitedOnly);
}
