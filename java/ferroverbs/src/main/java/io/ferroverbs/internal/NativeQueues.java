package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for queues, off the fast path. */
public final class NativeQueues {
  private NativeQueues() {}

  public static native long createChannel(String device) throws VerbsException;

  /** Returns the id of the completion queue that fired, or zero. */
  public static native long takeNotification(long channel) throws VerbsException;

  public static native long[] createCompletionQueue(
      String device, long channel, int entries, int vector) throws VerbsException;

  /** Replaces the limits with those that were granted. */
  public static native long[] createQueuePair(long[] plan, long[] limits) throws VerbsException;

  public static native void modifyQueuePair(long queuePair, long[] attributes, long[] address)
      throws VerbsException;

  public static native void queryQueuePair(long queuePair, long[] attributes, long[] address)
      throws VerbsException;

  public static native long[] createSharedQueue(long domain, int depth, int elements)
      throws VerbsException;

  public static native long[] querySharedQueue(long queue) throws VerbsException;

  public static native void armSharedQueue(long queue, int limit) throws VerbsException;
}
