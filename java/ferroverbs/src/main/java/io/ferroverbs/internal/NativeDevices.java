package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for devices, which go by name. Arrays of numbers are records from {@link Abi}. */
public final class NativeDevices {
  private NativeDevices() {}

  public static native String[] names();

  /** Returns the device's exact name. Null opens the default device. */
  public static native String open(String name) throws VerbsException;

  public static native long[] attributes(String device) throws VerbsException;

  public static native String firmware(String device) throws VerbsException;

  public static native long[] queryPort(String device, int port) throws VerbsException;

  public static native byte[] queryGid(String device, int port, int index) throws VerbsException;

  public static native int queryGidType(String device, int port, int index) throws VerbsException;

  public static native String queryGidInterface(String device, int port, int index)
      throws VerbsException;

  public static native String[] addresses(String device) throws VerbsException;

  public static native long lockedMemoryLimit(String device) throws VerbsException;

  /**
   * Logs, once, that an iWARP adapter would reject a read into memory without remote write access.
   */
  public static native void warnOfPrivateSink(String device) throws VerbsException;

  public static native long openEvents(String device) throws VerbsException;

  /** Fills a notice and returns its text, or returns null. */
  public static native String takeEvent(long channel, long[] notice) throws VerbsException;
}
