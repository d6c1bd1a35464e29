package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for the transfer layer's requests. An order is the address of its struct. */
public final class NativeRequests {
  private NativeRequests() {}

  /** Returns the request's id. Direct memory must stay valid until the request has been polled. */
  public static native long start(long worker, long peer, long order, byte[] array)
      throws VerbsException;

  /** Returns a plan. */
  public static native long explain(long peer, long order, byte[] array) throws VerbsException;

  public static native boolean cancel(long worker, long request) throws VerbsException;

  /** Returns null if the request has left the table. Its peer is named at {@code into}. */
  public static native long[] inspect(long worker, long request, long into) throws VerbsException;
}
