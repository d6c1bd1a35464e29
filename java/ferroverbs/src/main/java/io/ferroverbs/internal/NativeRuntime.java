package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for the library as a whole. */
public final class NativeRuntime {
  private NativeRuntime() {}

  /** Starts to collect log lines, and returns the native library's version. */
  public static native String start();

  public static native void configure(String name, String value) throws VerbsException;

  /** Closes a handle of any kind, once no call on the fast path uses it. */
  public static native void release(long handle);

  /** Waits for a line, and returns its level and its text. */
  public static native String[] nextLogLine();

  /** Throws the cause of this thread's last failure on the fast path. */
  public static native void throwLastFailure() throws VerbsException;
}
