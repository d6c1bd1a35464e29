package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/**
 * Native methods for workers and their peers. None blocks. A peer of zero is any peer. A peer that
 * is found is named in the exchange. The greatest timeout is the worker's own.
 */
public final class NativeWorkers {
  private NativeWorkers() {}

  /** Keeps a worker on its device from now on, and names that. Null means that it is closed. */
  public static native String device(long worker);

  /**
   * Returns a new handle for the domain of a worker that was given none, or zero if it is closed.
   */
  public static native long domain(long worker) throws VerbsException;

  /** With a domain of zero, the worker chooses its device. The secret may be null. */
  public static native long create(long domain, long[] tuning, byte[] secret, byte[] introduction)
      throws VerbsException;

  /** Ends the sleep of the thread that sleeps on the worker, or is about to. */
  public static native void interruptSleep(long worker);

  /** Returns the version of the table of peers that is to have this one, or zero once closed. */
  public static native long enrol(long worker, long key);

  public static native void startClose(long worker, long nanos);

  /** Throws if anything was lost. */
  public static native void finishClose(long worker) throws VerbsException;

  public static native boolean tryClose(long worker) throws VerbsException;

  public static native String listen(long worker, String address) throws VerbsException;

  public static native boolean accept(long worker, long exchange) throws VerbsException;

  public static native void connect(
      long worker, String address, long nanos, boolean willWait, long exchange)
      throws VerbsException;

  public static native boolean testGroup(long worker, int group) throws VerbsException;

  public static native void attach(long worker, long bytes) throws VerbsException;

  public static native boolean tryDetach(long worker) throws VerbsException;

  public static native String address(long peer) throws VerbsException;

  /** Makes progress, and throws if the connection never will be made. */
  public static native boolean testConnected(long peer) throws VerbsException;

  public static native void startClosingPeer(long peer, long nanos);

  /** Throws if anything was lost, or the close has timed out. */
  public static native void finishClosingPeer(long peer) throws VerbsException;

  /** Returns the failure that ended the connection, or zero. */
  public static native long failure(long peer) throws VerbsException;

  /** Throws a failure, and releases it. */
  public static native void raise(long failure) throws VerbsException;
}
