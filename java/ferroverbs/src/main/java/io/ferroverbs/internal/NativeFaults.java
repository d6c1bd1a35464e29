package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods that inject faults into a protection domain. */
public final class NativeFaults {
  private NativeFaults() {}

  public static native void failRequest(long domain, long nth, int status) throws VerbsException;

  public static native void rejectConnection(long domain) throws VerbsException;

  public static native void dropConnections(long domain) throws VerbsException;

  public static native void delayCompletions(long domain, long nanos) throws VerbsException;
}
