package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for the library as a whole. */
public final class NativeRuntime {
  private NativeRuntime() {}

  /** Starts to collect log lines, and returns the native library's version. */
  public static native String start();

  public static native void configure(String name, String value) throws VerbsException;

  /**
   * Closes a handle of any kind, once no call on the fast path uses it. False means that an adapter
   * has failed to deregister a region, and may go on using its memory.
   */
  public static native boolean release(long handle);

  /** Returns the calling thread's processors, as the words of a bit set. */
  public static native long[] affinity() throws VerbsException;

  public static native void setAffinity(long[] processors) throws VerbsException;

  /** Ends the turn of whoever takes the log's lines, and returns the next turn. */
  public static native long passLog();

  /** Waits for a line, and returns its level and its text. Null is none left, after the turn. */
  public static native String[] nextLogLine(long turn);

  /** Throws the cause of this thread's last failure on the fast path. */
  public static native void throwLastFailure() throws VerbsException;
}
