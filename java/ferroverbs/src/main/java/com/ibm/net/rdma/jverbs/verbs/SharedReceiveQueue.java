package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeQueues;
import java.io.IOException;
import java.util.List;

/** Receives that any of several queue pairs may consume. Each completes on its consumer's queue. */
public final class SharedReceiveQueue implements AutoCloseable {
  final Handle handle;
  private final ProtectionDomain domain;
  private final long[] granted;

  SharedReceiveQueue(ProtectionDomain domain, int depth, int elements) throws VerbsException {
    this.domain = domain;
    long[] created = domain.handle.call(it -> NativeQueues.createSharedQueue(it, depth, elements));
    handle = domain.getContext().adoptQueue(this, created);
    granted = handle.call(NativeQueues::querySharedQueue);
  }

  /** Copies a list of receives into a call that posts them. */
  public PostReceiveMethod preparePostReceive(List<ReceiveWorkRequest> requests)
      throws IOException {
    handle.requireOpen("prepare receives", "the shared receive queue");
    return new PostReceiveMethod(this, requests);
  }

  /**
   * Asks for one {@code IBV_EVENT_SRQ_LIMIT_REACHED} when fewer than {@code limit} receives remain.
   */
  public void setLimit(int limit) throws IOException {
    handle.run(queue -> NativeQueues.armSharedQueue(queue, limit));
  }

  /** Returns the limit, or zero if none is set or its event has been raised. */
  public int queryLimit() throws IOException {
    return (int) handle.call(NativeQueues::querySharedQueue)[Abi.SHARED_QUEUE_LIMIT];
  }

  /** Returns the most receives that it holds. */
  public int getMaxWorkRequest() {
    return (int) granted[Abi.SHARED_QUEUE_DEPTH];
  }

  /** Returns the most elements in one receive. */
  public int getMaxSge() {
    return (int) granted[Abi.SHARED_QUEUE_ELEMENTS];
  }

  /** Returns the domain that it belongs to. */
  public ProtectionDomain getProtectionDomain() {
    return domain;
  }

  /** Tells whether the queue is closed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Refuses new receives. Its queue pairs go on consuming those that were posted. */
  @Override
  public void close() {
    handle.close();
  }
}
