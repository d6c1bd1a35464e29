package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/**
 * Native methods for streams, their listeners and selectors. None blocks. A member is a stream or a
 * listener. A device and a secret may be null.
 */
public final class NativeStreams {
  private NativeStreams() {}

  public static native long listen(String own, String device, long[] numbers, byte[] secret)
      throws VerbsException;

  public static native String listeningAddress(long listener) throws VerbsException;

  /** Returns zero if no stream waits. */
  public static native long accept(long listener) throws VerbsException;

  /** Its own address may be null. */
  public static native long connect(
      String own, String peer, String device, long[] numbers, byte[] secret) throws VerbsException;

  /** Returns its own address, its peer's and its device, or null while it is connecting. */
  public static native String[] describe(long stream) throws VerbsException;

  /** Throws its failure, if it has one. */
  public static native void check(long stream) throws VerbsException;

  /** As that of FastStreams. The range lies within the array. */
  public static native int read(long stream, byte[] array, int start, int length)
      throws VerbsException;

  /** As that of FastStreams. The range lies within the array. */
  public static native int write(long stream, byte[] array, int start, int length, boolean hasMore)
      throws VerbsException;

  public static native void shutDown(long stream, boolean isInput) throws VerbsException;

  /** Returns whether the last bytes have arrived, and throws if they never will. */
  public static native boolean tryClose(long stream) throws VerbsException;

  public static native void reset(long stream);

  /** Returns whether it is ready: now, or after a moment's spin. */
  public static native boolean poll(long member, int interest, boolean spins) throws VerbsException;

  /** Returns a channel to sleep on, which serves until the member is registered with a selector. */
  public static native long channel(long member) throws VerbsException;

  /** Returns whether the one thread that does so may now sleep. */
  public static native boolean arm(long member, int interest) throws VerbsException;

  public static native long createSelector() throws VerbsException;

  public static native long selectorChannel(long selector) throws VerbsException;

  public static native void register(long selector, long member, long token, int interest)
      throws VerbsException;

  public static native void deregister(long selector, long member) throws VerbsException;

  public static native void wake(long selector);
}
