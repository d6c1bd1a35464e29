package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Codes;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeQueues;
import java.io.IOException;
import java.util.List;

/**
 * A send queue and a receive queue. While it is connected it is never collected, and neither are
 * the regions of its domain, so close it.
 */
public final class QueuePair implements AutoCloseable {
  /** The service that a queue pair gives. */
  public enum Type {
    /** Reliable, ordered delivery to one peer. */
    IBV_QPT_RC,
    /** Unreliable delivery to one peer, which this library does not offer. */
    IBV_QPT_UC,
    /** Unreliable single packets to any peer. */
    IBV_QPT_UD
  }

  /** The state of a queue pair. */
  public enum State {
    /** Reset. */
    IBV_QPS_RESET(Abi.STATE_RESET),
    /** Initialised: receives may be posted. */
    IBV_QPS_INIT(Abi.STATE_INIT),
    /** Ready to receive. */
    IBV_QPS_RTR(Abi.STATE_READY_TO_RECEIVE),
    /** Ready to send. */
    IBV_QPS_RTS(Abi.STATE_READY_TO_SEND),
    /** Draining: requests may be posted, but no new one starts. */
    IBV_QPS_SQD(Abi.STATE_SEND_QUEUE_DRAINED),
    /** A datagram send failed, and later ones are flushed. */
    IBV_QPS_SQE(Abi.STATE_SEND_QUEUE_ERROR),
    /** Failed or disconnected: every request is flushed. */
    IBV_QPS_ERR(Abi.STATE_ERROR);

    static final Codes<State> CODES = new Codes<>(values(), State::getValue);

    private final int value;

    State(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_qp_state}. */
    public int getValue() {
      return value;
    }
  }

  private static final String CREATE = "create queue pair";

  final Handle handle;

  /** The {@link PreparedPost#kinds} that it has approved. A lost update only costs a check. */
  int approvedKinds;

  private final ProtectionDomain domain;
  private final Type type;
  private final CompletionQueue sendQueue;
  private final CompletionQueue receiveQueue;
  private final SharedReceiveQueue sharedQueue;
  private final long[] granted;
  private final int number;
  private final boolean managed;

  QueuePair(ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
      throws VerbsException {
    this.domain = domain;
    managed = connection != 0;
    Checks.given("the attribute", attribute);
    type = Checks.given("the queue pair type", attribute.getQueuePairType());
    sendQueue = Checks.given("the send completion queue", attribute.getSendCompletionQueue());
    receiveQueue =
        Checks.given("the receive completion queue", attribute.getReceiveCompletionQueue());
    sharedQueue = attribute.getSharedReceiveQueue();
    if (type == Type.IBV_QPT_UC) {
      throw Checks.unsupported(CREATE, "IBV_QPT_UC", "Use IBV_QPT_RC");
    }
    long[] plan = new long[Abi.PLAN_FIELDS];
    plan[Abi.PLAN_DOMAIN] = domain.handle.value();
    plan[Abi.PLAN_CONNECTION] = connection;
    plan[Abi.PLAN_SEND_QUEUE] = sendQueue.handle.value();
    plan[Abi.PLAN_RECEIVE_QUEUE] = receiveQueue.handle.value();
    plan[Abi.PLAN_SHARED_QUEUE] = sharedQueue == null ? 0 : sharedQueue.handle.value();
    plan[Abi.PLAN_KIND] = type == Type.IBV_QPT_RC ? Abi.TYPE_RELIABLE : Abi.TYPE_DATAGRAM;
    plan[Abi.PLAN_SIGNAL_ALL] = attribute.isSignalAll() ? 1 : 0;
    granted = attribute.getCap().toRecord();
    long[] created = NativeQueues.createQueuePair(plan, granted);
    number = (int) created[Abi.QUEUE_NUMBER];
    handle = getContext().adoptQueue(this, created);
  }

  /**
   * Copies a list of requests into a call that posts them. Later changes to them have no effect.
   */
  public PostSendMethod preparePostSend(List<SendWorkRequest> requests) throws IOException {
    requireOpen("prepare sends");
    return new PostSendMethod(this, requests);
  }

  /**
   * Copies a list of receives into a call that posts them. Later changes to them have no effect.
   */
  public PostReceiveMethod preparePostReceive(List<ReceiveWorkRequest> requests)
      throws IOException {
    requireOpen("prepare receives");
    return new PostReceiveMethod(this, requests);
  }

  private void requireOpen(String verb) throws VerbsException {
    handle.requireOpen(verb, "the queue pair");
  }

  /**
   * Changes the state, and the attributes that are set.
   *
   * @throws IllegalArgumentException naming the attributes that the step lacks or forbids
   */
  public void modify(QueuePairAttribute change) throws IOException {
    State state = Checks.given("the attribute", change).getState();
    handle.run(it -> NativeQueues.modifyQueuePair(it, change.toRecord(), change.toAddressRecord()));
    if (state == State.IBV_QPS_RTR && !managed) {
      setHolder(this);
    } else if (state == State.IBV_QPS_RESET || state == State.IBV_QPS_ERR) {
      setHolder(null);
    }
  }

  /** While it has a holder, which is whatever its connection needs, neither is collected. */
  void setHolder(Object holder) {
    if (holder == null) {
      Connected.forget(this);
    } else {
      Connected.keep(this, holder);
    }
  }

  /** Returns the present state and attributes. */
  public QueuePairAttribute query() throws IOException {
    long[] attributes = new long[Abi.ATTRIBUTE_FIELDS];
    long[] address = new long[Abi.ADDRESS_FIELDS];
    handle.run(it -> NativeQueues.queryQueuePair(it, attributes, address));
    return new QueuePairAttribute(attributes, address);
  }

  /** Returns the number that its completions carry, and by which a peer names it. */
  public int getQueuePairNum() {
    return number;
  }

  /** Returns its type. */
  public Type getQueuePairType() {
    return type;
  }

  /** Returns a copy of the sizes that the device granted, which are at least those asked for. */
  public QueuePairLimit getCap() {
    return new QueuePairLimit(granted);
  }

  /** Returns where the send queue's requests complete. */
  public CompletionQueue getSendCompletionQueue() {
    return sendQueue;
  }

  /** Returns where receives complete. */
  public CompletionQueue getReceiveCompletionQueue() {
    return receiveQueue;
  }

  /** Returns the queue that it takes receives from, or null if it has its own. */
  public SharedReceiveQueue getSharedReceiveQueue() {
    return sharedQueue;
  }

  /** Returns the domain that it belongs to. */
  public ProtectionDomain getProtectionDomain() {
    return domain;
  }

  /** Returns the device. */
  public VerbsContext getContext() {
    return domain.getContext();
  }

  /** Tells whether the queue pair is closed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Destroys the queue pair. Its unfinished requests may never complete. */
  @Override
  public void close() {
    handle.close();
    Connected.forget(this);
  }
}
