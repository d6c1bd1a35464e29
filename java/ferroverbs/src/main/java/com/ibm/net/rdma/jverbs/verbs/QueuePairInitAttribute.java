package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Checks;

/** How to create a queue pair. */
public class QueuePairInitAttribute {
  private QueuePairLimit cap;
  private QueuePair.Type type;
  private CompletionQueue sendQueue;
  private CompletionQueue receiveQueue;
  private SharedReceiveQueue sharedQueue;
  private boolean signalAll;

  /**
   * Describes a reliable queue pair of the default sizes. Its completion queues must still be set.
   */
  public QueuePairInitAttribute() {
    this(new QueuePairLimit(), QueuePair.Type.IBV_QPT_RC, null, null);
  }

  /** Describes a queue pair. The two completion queues may be the same. */
  public QueuePairInitAttribute(
      QueuePairLimit cap, QueuePair.Type type, CompletionQueue sendCq, CompletionQueue receiveCq) {
    this.cap = Checks.given("the limits", cap);
    this.type = Checks.given("the queue pair type", type);
    sendQueue = sendCq;
    receiveQueue = receiveCq;
  }

  /** Returns the sizes, to be changed in place. */
  public QueuePairLimit getCap() {
    return cap;
  }

  /** Replaces the sizes. */
  public void setCap(QueuePairLimit cap) {
    this.cap = Checks.given("the limits", cap);
  }

  /** Returns the type. */
  public QueuePair.Type getQueuePairType() {
    return type;
  }

  /** Sets the type. */
  public void setQueuePairType(QueuePair.Type type) {
    this.type = Checks.given("the queue pair type", type);
  }

  /** Returns where the send queue's requests complete. */
  public CompletionQueue getSendCompletionQueue() {
    return sendQueue;
  }

  /** Sets where the send queue's requests complete. */
  public void setSendCompletionQueue(CompletionQueue cq) {
    sendQueue = cq;
  }

  /** Returns where receives complete. */
  public CompletionQueue getReceiveCompletionQueue() {
    return receiveQueue;
  }

  /** Sets where receives complete. */
  public void setReceiveCompletionQueue(CompletionQueue cq) {
    receiveQueue = cq;
  }

  /** Returns the queue to take receives from, or null. */
  public SharedReceiveQueue getSharedReceiveQueue() {
    return sharedQueue;
  }

  /** Has the queue pair take its receives from a shared queue, in place of one of its own. */
  public void setSharedReceiveQueue(SharedReceiveQueue queue) {
    sharedQueue = queue;
  }

  /** Tells whether every request completes visibly, signalled or not. */
  public boolean isSignalAll() {
    return signalAll;
  }

  /** Sets whether every request completes visibly, signalled or not. */
  public void setSignalAll(boolean signalAll) {
    this.signalAll = signalAll;
  }
}
