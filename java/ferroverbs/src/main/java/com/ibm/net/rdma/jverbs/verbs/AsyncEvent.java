package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** Something that happened outside any request. {@link #toString} says what, in words. */
public final class AsyncEvent {
  /** What happened. Later releases may add more. */
  public enum EventType {
    /** A completion queue overflowed. */
    IBV_EVENT_CQ_ERR(Abi.ASYNC_COMPLETION_QUEUE_ERROR),
    /** A queue pair failed. */
    IBV_EVENT_QP_FATAL(Abi.ASYNC_QUEUE_PAIR_FATAL),
    /** A queue pair received an invalid request. */
    IBV_EVENT_QP_REQ_ERR(Abi.ASYNC_QUEUE_PAIR_REQUEST_ERROR),
    /** A queue pair received a request that its keys or rights forbid. */
    IBV_EVENT_QP_ACCESS_ERR(Abi.ASYNC_QUEUE_PAIR_ACCESS_ERROR),
    /** A queue pair received its first packet before it was ready to send. */
    IBV_EVENT_COMM_EST(Abi.ASYNC_COMMUNICATION_ESTABLISHED),
    /** A send queue has drained. */
    IBV_EVENT_SQ_DRAINED(Abi.ASYNC_SEND_QUEUE_DRAINED),
    /** A connection moved to its alternate path. */
    IBV_EVENT_PATH_MIG(Abi.ASYNC_PATH_MIGRATED),
    /** A connection could not move to its alternate path. */
    IBV_EVENT_PATH_MIG_ERR(Abi.ASYNC_PATH_MIGRATION_ERROR),
    /** The device failed. */
    IBV_EVENT_DEVICE_FATAL(Abi.ASYNC_DEVICE_FATAL),
    /** A port became active. */
    IBV_EVENT_PORT_ACTIVE(Abi.ASYNC_PORT_ACTIVE),
    /** A port went down. */
    IBV_EVENT_PORT_ERR(Abi.ASYNC_PORT_ERROR),
    /** A port's local identifier changed. */
    IBV_EVENT_LID_CHANGE(Abi.ASYNC_LID_CHANGED),
    /** A port's partition table changed. */
    IBV_EVENT_PKEY_CHANGE(Abi.ASYNC_PARTITION_KEY_CHANGED),
    /** A port's subnet manager changed. */
    IBV_EVENT_SM_CHANGE(Abi.ASYNC_SUBNET_MANAGER_CHANGED),
    /** A shared receive queue failed. */
    IBV_EVENT_SRQ_ERR(Abi.ASYNC_SHARED_QUEUE_ERROR),
    /** A shared receive queue fell below its limit. */
    IBV_EVENT_SRQ_LIMIT_REACHED(Abi.ASYNC_SHARED_QUEUE_LIMIT_REACHED),
    /** A failed queue pair will take no more from its shared receive queue. */
    IBV_EVENT_QP_LAST_WQE_REACHED(Abi.ASYNC_LAST_REQUEST_REACHED),
    /** The subnet manager asks clients to register again. */
    IBV_EVENT_CLIENT_REREGISTER(Abi.ASYNC_CLIENT_REREGISTER),
    /** A port's GID table changed. */
    IBV_EVENT_GID_CHANGE(Abi.ASYNC_GID_CHANGED);

    private static final Codes<EventType> CODES = new Codes<>(values(), EventType::getValue);

    private final int value;

    EventType(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_event_type}. */
    public int getValue() {
      return value;
    }
  }

  private final EventType type;
  private final Object queue;
  private final int port;
  private final String text;

  AsyncEvent(VerbsContext context, long[] notice, String text) {
    type = EventType.CODES.find(notice[Abi.NOTICE_KIND], EventType.IBV_EVENT_DEVICE_FATAL);
    queue = context.findQueue(notice[Abi.NOTICE_RESOURCE], Object.class);
    port = (int) notice[Abi.NOTICE_PORT];
    this.text = text;
  }

  /** Returns what happened. */
  public EventType getEventType() {
    return type;
  }

  /** Returns the queue pair that it happened to, if there is one and it is open, or else null. */
  public QueuePair getQueuePair() {
    return queue instanceof QueuePair found ? found : null;
  }

  /** Returns the completion queue that it happened to, or null. */
  public CompletionQueue getCompletionQueue() {
    return queue instanceof CompletionQueue found ? found : null;
  }

  /** Returns the shared receive queue that it happened to, or null. */
  public SharedReceiveQueue getSharedReceiveQueue() {
    return queue instanceof SharedReceiveQueue found ? found : null;
  }

  /** Returns the port that it happened to, or -1. */
  public int getPort() {
    return port;
  }

  @Override
  public String toString() {
    return type + ": " + text;
  }
}
