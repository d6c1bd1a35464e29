package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/**
 * Native methods with which a worker knows, admits, limits and watches its peers. Only the hook can
 * block. A peer of zero is any peer.
 */
public final class NativeServing {
  private NativeServing() {}

  /**
   * Calls a {@code BiFunction} with the address and the introduction of each client that waits. It
   * answers null, or the reason for a rejection.
   */
  public static native void judge(long worker, Object hook);

  public static native void stopListening(long worker);

  /** Returns the key and the handle of each, as an exchange names a peer. */
  public static native long[] peers(long worker, long exchange) throws VerbsException;

  /** Returns the next event's kind and names its peer, or else returns {@link Abi#ABSENT}. */
  public static native int takeEvent(long worker, long exchange) throws VerbsException;

  public static native boolean takeProgress(long worker) throws VerbsException;

  public static native void wakeUp(long worker);

  public static native void discard(long worker, long peer, long tag) throws VerbsException;

  public static native long[] counters(long worker, long peer) throws VerbsException;

  public static native byte[] introduction(long peer) throws VerbsException;

  public static native boolean isConnected(long peer);

  public static native boolean isWritable(long peer);

  public static native long queuedBytes(long peer);

  public static native void abort(long peer);

  /** Returns the share's serialised remote region. */
  public static native byte[] share(long region, long offset, long length, int access)
      throws VerbsException;

  /** Takes what {@link #share} gave. */
  public static native void revoke(long region, byte[] remote) throws VerbsException;
}
