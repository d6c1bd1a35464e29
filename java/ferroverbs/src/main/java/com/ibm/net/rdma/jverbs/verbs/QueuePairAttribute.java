package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.util.Arrays;

/**
 * A queue pair's attributes, or a change to them. One that is not set is left as it is, and reads
 * as -1 or null. The static methods give what each step to a working connection needs.
 */
public final class QueuePairAttribute {
  private final long[] record;
  private AddressAttribute address;

  /** Starts with nothing set. */
  public QueuePairAttribute() {
    record = new long[Abi.ATTRIBUTE_FIELDS];
    Arrays.fill(record, Abi.ABSENT);
  }

  QueuePairAttribute(long[] record, long[] address) {
    this.record = record;
    this.address = address[Abi.ADDRESS_PORT] == Abi.ABSENT ? null : new AddressAttribute(address);
  }

  /** Returns a change of state and nothing else. */
  public static QueuePairAttribute toState(QueuePair.State state) {
    return new QueuePairAttribute().setState(state);
  }

  /** Returns the step from reset to init, for a reliable queue pair. */
  public static QueuePairAttribute toInit(int port, int access) {
    return toState(QueuePair.State.IBV_QPS_INIT)
        .setPort(port)
        .setPartitionKeyIndex(0)
        .setAccess(access);
  }

  /** Returns the step from reset to init, for a datagram queue pair. */
  public static QueuePairAttribute toDatagramInit(int port, int queueKey) {
    return toState(QueuePair.State.IBV_QPS_INIT)
        .setPort(port)
        .setPartitionKeyIndex(0)
        .setQueueKey(queueKey);
  }

  /** Returns the step from init to ready-to-receive, for a reliable queue pair. */
  public static QueuePairAttribute toReadyToReceive(
      AddressAttribute address, int destinationQueuePairNum, int receivePsn) {
    return toState(QueuePair.State.IBV_QPS_RTR)
        .setAddress(address)
        .setPathMtu(PortAttribute.Mtu.IBV_MTU_1024)
        .setDestinationQueuePairNum(destinationQueuePairNum)
        .setReceivePsn(receivePsn)
        .setResponderResources(1)
        .setMinRnrTimer(12);
  }

  /** Returns the step from ready-to-receive to ready-to-send, for a reliable queue pair. */
  public static QueuePairAttribute toReadyToSend(int sendPsn) {
    return toState(QueuePair.State.IBV_QPS_RTS)
        .setSendPsn(sendPsn)
        .setInitiatorDepth(1)
        .setTimeout(14)
        .setRetryCount(7)
        .setRnrRetryCount(7);
  }

  long[] toRecord() {
    return record.clone();
  }

  long[] toAddressRecord() {
    if (address != null) {
      return address.toRecord();
    }
    long[] none = new long[Abi.ADDRESS_FIELDS];
    none[Abi.ADDRESS_PORT] = Abi.ABSENT;
    return none;
  }

  private QueuePairAttribute set(int field, String what, int value) {
    record[field] = Checks.notNegative(what, value);
    return this;
  }

  /** Returns the state. */
  public QueuePair.State getState() {
    return QueuePair.State.CODES.find(record[Abi.ATTRIBUTE_STATE], null);
  }

  /** Sets the state. */
  public QueuePairAttribute setState(QueuePair.State state) {
    record[Abi.ATTRIBUTE_STATE] = Checks.given("the state", state).getValue();
    return this;
  }

  /** Returns the way to the peer. */
  public AddressAttribute getAddress() {
    return address;
  }

  /** Sets the way to the peer. */
  public QueuePairAttribute setAddress(AddressAttribute address) {
    this.address = Checks.given("the address", address);
    return this;
  }

  /** Returns the largest packet payload on the way to the peer. */
  public PortAttribute.Mtu getPathMtu() {
    return PortAttribute.Mtu.CODES.find(record[Abi.ATTRIBUTE_PATH_MTU], null);
  }

  /** Sets the largest packet payload on the way to the peer. */
  public QueuePairAttribute setPathMtu(PortAttribute.Mtu mtu) {
    record[Abi.ATTRIBUTE_PATH_MTU] = Checks.given("the MTU", mtu).getValue();
    return this;
  }

  /** Returns the key that datagrams must present. */
  public int getQueueKey() {
    return (int) record[Abi.ATTRIBUTE_QUEUE_KEY];
  }

  /** Sets the key that datagrams must present. */
  public QueuePairAttribute setQueueKey(int key) {
    record[Abi.ATTRIBUTE_QUEUE_KEY] = Integer.toUnsignedLong(key);
    return this;
  }

  /** Returns the local port. */
  public int getPort() {
    return (int) record[Abi.ATTRIBUTE_PORT];
  }

  /** Sets the local port. */
  public QueuePairAttribute setPort(int port) {
    return set(Abi.ATTRIBUTE_PORT, "the local port", port);
  }

  /** Returns the index of the partition key. */
  public int getPartitionKeyIndex() {
    return (int) record[Abi.ATTRIBUTE_PARTITION_INDEX];
  }

  /** Sets the index of the partition key. */
  public QueuePairAttribute setPartitionKeyIndex(int index) {
    return set(Abi.ATTRIBUTE_PARTITION_INDEX, "the index of the partition key", index);
  }

  /** Returns the access. */
  public int getAccess() {
    return (int) record[Abi.ATTRIBUTE_ACCESS];
  }

  /** Sets the access: which remote operations it serves, as {@code IBV_ACCESS} flags. */
  public QueuePairAttribute setAccess(int access) {
    return set(Abi.ATTRIBUTE_ACCESS, "the access", access);
  }

  /** Returns the number of the peer's queue pair. */
  public int getDestinationQueuePairNum() {
    return (int) record[Abi.ATTRIBUTE_DESTINATION_QUEUE_PAIR];
  }

  /** Sets the number of the peer's queue pair. */
  public QueuePairAttribute setDestinationQueuePairNum(int number) {
    return set(Abi.ATTRIBUTE_DESTINATION_QUEUE_PAIR, "the number of the peer's queue pair", number);
  }

  /** Returns the receive PSN. */
  public int getReceivePsn() {
    return (int) record[Abi.ATTRIBUTE_RECEIVE_PSN];
  }

  /** Sets the receive PSN: the 24-bit number of the first packet that it expects. */
  public QueuePairAttribute setReceivePsn(int psn) {
    return set(Abi.ATTRIBUTE_RECEIVE_PSN, "the receive PSN", psn);
  }

  /** Returns the send PSN. */
  public int getSendPsn() {
    return (int) record[Abi.ATTRIBUTE_SEND_PSN];
  }

  /** Sets the send PSN: the 24-bit number of the first packet that it sends. */
  public QueuePairAttribute setSendPsn(int psn) {
    return set(Abi.ATTRIBUTE_SEND_PSN, "the send PSN", psn);
  }

  /** Returns the responder resources. */
  public int getResponderResources() {
    return (int) record[Abi.ATTRIBUTE_RESPONDER_RESOURCES];
  }

  /** Sets the responder resources: the most incoming reads and atomics at once. */
  public QueuePairAttribute setResponderResources(int n) {
    return set(Abi.ATTRIBUTE_RESPONDER_RESOURCES, "the responder resources", n);
  }

  /** Returns the initiator depth. */
  public int getInitiatorDepth() {
    return (int) record[Abi.ATTRIBUTE_INITIATOR_DEPTH];
  }

  /** Sets the initiator depth: the most outgoing reads and atomics at once. */
  public QueuePairAttribute setInitiatorDepth(int n) {
    return set(Abi.ATTRIBUTE_INITIATOR_DEPTH, "the initiator depth", n);
  }

  /** Returns the minimum RNR timer. */
  public int getMinRnrTimer() {
    return (int) record[Abi.ATTRIBUTE_MIN_RNR_TIMER];
  }

  /**
   * Sets the minimum RNR timer: InfiniBand's code, up to 31, for a peer's pause when no receive is
   * posted.
   */
  public QueuePairAttribute setMinRnrTimer(int code) {
    return set(Abi.ATTRIBUTE_MIN_RNR_TIMER, "the minimum RNR timer", code);
  }

  /** Returns the timeout. */
  public int getTimeout() {
    return (int) record[Abi.ATTRIBUTE_TIMEOUT];
  }

  /**
   * Sets the timeout for an acknowledgement, as the power of two that multiplies 4.096
   * microseconds.
   */
  public QueuePairAttribute setTimeout(int exponent) {
    return set(Abi.ATTRIBUTE_TIMEOUT, "the timeout", exponent);
  }

  /** Returns the retry count. */
  public int getRetryCount() {
    return (int) record[Abi.ATTRIBUTE_RETRY_COUNT];
  }

  /** Sets the retry count: how often to resend after that timeout, up to 7. */
  public QueuePairAttribute setRetryCount(int n) {
    return set(Abi.ATTRIBUTE_RETRY_COUNT, "the retry count", n);
  }

  /** Returns the RNR retry count. */
  public int getRnrRetryCount() {
    return (int) record[Abi.ATTRIBUTE_RNR_RETRY_COUNT];
  }

  /** Sets the RNR retry count: how often to resend when the peer has no receive. 7 is no limit. */
  public QueuePairAttribute setRnrRetryCount(int n) {
    return set(Abi.ATTRIBUTE_RNR_RETRY_COUNT, "the RNR retry count", n);
  }
}
