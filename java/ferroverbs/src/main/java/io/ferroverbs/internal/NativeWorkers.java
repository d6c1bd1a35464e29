package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/**
 * Native methods for workers and their peers. None blocks. A peer of zero is any peer, and {@code
 * into} is the address of the structs to fill.
 */
public final class NativeWorkers {
  private NativeWorkers() {}

  public static native long create(long domain, long[] tuning) throws VerbsException;

  public static native long createChannel(long worker) throws VerbsException;

  /** Returns for how many nanoseconds one may sleep on its channel, or -1 for no limit. */
  public static native long arm(long worker) throws VerbsException;

  public static native boolean tryClose(long worker) throws VerbsException;

  public static native String listen(long worker, String address) throws VerbsException;

  public static native boolean accept(long worker, long into) throws VerbsException;

  public static native void connect(long worker, String address, long into) throws VerbsException;

  public static native boolean testGroup(long worker, int group) throws VerbsException;

  public static native void attach(long worker, long bytes) throws VerbsException;

  public static native boolean tryDetach(long worker) throws VerbsException;

  public static native boolean peek(long worker, long peer, long tag, long into, boolean claim)
      throws VerbsException;

  public static native String address(long peer) throws VerbsException;

  public static native boolean isConnected(long peer) throws VerbsException;

  public static native void startClose(long peer) throws VerbsException;

  /** Returns the failure that ended the connection, or zero. */
  public static native long failure(long peer) throws VerbsException;

  /** Throws a failure, and releases it. */
  public static native void raise(long failure) throws VerbsException;
}
