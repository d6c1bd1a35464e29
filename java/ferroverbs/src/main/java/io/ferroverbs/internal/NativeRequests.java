package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for the transfer layer's requests and claims. */
public final class NativeRequests {
  private NativeRequests() {}

  /**
   * Starts the order in the exchange, and returns the request's id or a STARTED constant of Abi.
   * Direct memory must stay valid until the request's outcome has been taken.
   */
  public static native long start(long worker, long peer, long exchange, byte[] array)
      throws VerbsException;

  /** As {@link #start}, with a part record and an array or null for each buffer. */
  public static native long startGathered(
      long worker, long peer, long exchange, long[] records, byte[][] arrays) throws VerbsException;

  /** Returns a plan, for memory that is given as to either start. */
  public static native long explain(
      long peer, long exchange, byte[] array, long[] records, byte[][] arrays)
      throws VerbsException;

  /** Returns a CANCEL constant of Abi. */
  public static native int cancel(long worker, long request, boolean wantsReport);

  /** Returns null if the request has left the table. Its peer is named in the exchange. */
  public static native long[] inspect(long worker, long request, long exchange)
      throws VerbsException;

  /** Returns a handle whose release discards the claimed message, unless that has been taken. */
  public static native long adoptClaim(long peer, long claim) throws VerbsException;

  /** Takes a claimed message of the array's length. Returns false, and asks for it, if not here. */
  public static native boolean take(long worker, long claim, byte[] into) throws VerbsException;

  /** Puts a claimed message back, and throws the failure that says that it is too long. */
  public static native void restore(long worker, long claim) throws VerbsException;
}
