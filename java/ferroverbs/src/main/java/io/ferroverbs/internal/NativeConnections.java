package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for event channels and connection ids. Addresses cross as text. */
public final class NativeConnections {
  private NativeConnections() {}

  public static native long createChannel() throws VerbsException;

  /** Fills a report and its private data, and returns its text and its remedy; or returns null. */
  public static native String[] takeEvent(long channel, long[] report, byte[] privateData)
      throws VerbsException;

  /** A null device has one chosen. */
  public static native long createId(long channel, String device) throws VerbsException;

  /** Returns the number by which reports name the id. */
  public static native long eventName(long id) throws VerbsException;

  public static native String device(long id) throws VerbsException;

  public static native String localAddress(long id) throws VerbsException;

  public static native String peerAddress(long id) throws VerbsException;

  public static native void setTypeOfService(long id, int value) throws VerbsException;

  public static native void bind(long id, String address) throws VerbsException;

  public static native void listen(long id, int backlog) throws VerbsException;

  public static native void resolveAddress(long id, String source, String destination, int timeout)
      throws VerbsException;

  public static native void resolveRoute(long id, int timeout) throws VerbsException;

  public static native void connect(long id, long[] parameter, byte[] privateData)
      throws VerbsException;

  public static native void accept(long id, long[] parameter, byte[] privateData)
      throws VerbsException;

  public static native void reject(long id, byte[] privateData) throws VerbsException;

  public static native void disconnect(long id) throws VerbsException;
}
