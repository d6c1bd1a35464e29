package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import java.util.List;

/** Posts a list of requests to a send queue. Each execution sends what the memory holds then. */
public final class PostSendMethod extends PreparedPost<PostSendMethod> {
  /**
   * C overlays a plain request's key with an atomic one's first operand. Each also has a place of
   * its own, so that the opcode can change: the operand here, and the key where atomics have it.
   */
  private static final int KEPT_OPERAND = Abi.SEND_RESERVED;

  /** Held so that the queue pair's own parts stay reachable too. */
  private final QueuePair queuePair;

  /** Each datagram's port, or null on a reliable queue pair. */
  private final AddressHandle[] ports;

  /** Whether the list holds an address that the CPU follows with no key check. */
  private final boolean needsChecks;

  PostSendMethod(QueuePair queuePair, List<SendWorkRequest> requests) throws VerbsException {
    this(queuePair, Checks.given("the list of requests", requests).toArray());
  }

  private PostSendMethod(QueuePair queuePair, Object[] requests) throws VerbsException {
    super(queuePair.handle, queuePair.getProtectionDomain(), requests, Abi.SEND_BYTES);
    this.queuePair = queuePair;
    boolean datagrams = queuePair.getQueuePairType() == QueuePair.Type.IBV_QPT_UD;
    ports = datagrams ? new AddressHandle[requests.length] : null;
    int allFlags = 0;
    for (int index = 0; index < requests.length; index++) {
      allFlags |= describe((SendWorkRequest) requests[index], index);
    }
    needsChecks = datagrams || (allFlags & SendWorkRequest.IBV_SEND_INLINE) != 0;
  }

  /** Returns the flags that it has written. */
  private int describe(SendWorkRequest request, int index) throws VerbsException {
    if (request.getOpcode() == SendWorkRequest.Opcode.IBV_WR_RDMA_READ) {
      for (ScatterGatherElement sink : request.getSgeList()) {
        queuePair.getProtectionDomain().getContext().checkSink(sink.getLocalKey());
      }
    }
    int at = index * Abi.SEND_BYTES;
    int flags = request.getSendFlags();
    list.putInt(at + Abi.SEND_FLAGS, flags);
    list.putInt(at + Abi.SEND_OPCODE, request.getOpcode().getValue());
    list.putInt(at + Abi.SEND_IMMEDIATE, Block.networkOrder(request.getImmediateData()));
    if (ports != null) {
      setDestination(
          index,
          request.getAddressHandle(),
          request.getRemoteQueuePairNum(),
          request.getRemoteQueueKey());
    } else {
      list.putLong(at + Abi.SEND_REMOTE_ADDRESS, request.getRdma().getRemoteAddress());
      list.putInt(at + Abi.SEND_ATOMIC_KEY, request.getRdma().getRemoteKey());
      list.putLong(at + KEPT_OPERAND, request.getCompareAdd());
      list.putLong(at + Abi.SEND_SWAP, request.getSwap());
      overlay(at);
    }
    return flags;
  }

  @Override
  int kind() {
    return needsChecks ? Abi.LIST_CHECKED_SENDS : Abi.LIST_PLAIN_SENDS;
  }

  /** Changes what a request does. */
  public PostSendMethod setOpcode(int request, SendWorkRequest.Opcode opcode) {
    int at = offset(request);
    list.putInt(at + Abi.SEND_OPCODE, Checks.given("the opcode", opcode).getValue());
    return ports == null ? overlay(at) : this;
  }

  /** Changes a request's flags. Whether it is inline is fixed when it is prepared. */
  public PostSendMethod setSendFlags(int request, int flags) {
    int at = offset(request) + Abi.SEND_FLAGS;
    if (((list.getInt(at) ^ flags) & SendWorkRequest.IBV_SEND_INLINE) != 0) {
      throw new IllegalArgumentException(
          "IBV_SEND_INLINE cannot change in place. Prepare a new call");
    }
    list.putInt(at, flags);
    return this;
  }

  /** Changes a request's immediate data. */
  public PostSendMethod setImmediateData(int request, int value) {
    list.putInt(offset(request) + Abi.SEND_IMMEDIATE, Block.networkOrder(value));
    return this;
  }

  /** Changes the remote address of a read, a write or an atomic operation. */
  public PostSendMethod setRemoteAddress(int request, long address) {
    list.putLong(reliable(request) + Abi.SEND_REMOTE_ADDRESS, address);
    return this;
  }

  /** Changes the remote key of a read, a write or an atomic operation. */
  public PostSendMethod setRemoteKey(int request, int key) {
    int at = reliable(request);
    list.putInt(at + Abi.SEND_ATOMIC_KEY, key);
    return overlay(at);
  }

  /** Changes the value that an atomic operation compares with, or adds. */
  public PostSendMethod setCompareAdd(int request, long value) {
    int at = reliable(request);
    list.putLong(at + KEPT_OPERAND, value);
    return overlay(at);
  }

  /** Changes the value that a compare-and-swap swaps in. */
  public PostSendMethod setSwap(int request, long value) {
    list.putLong(reliable(request) + Abi.SEND_SWAP, value);
    return this;
  }

  /** Changes where a datagram goes: a port, a queue pair there, and that one's queue key. */
  public PostSendMethod setDestination(
      int request, AddressHandle port, int queuePairNum, int queueKey) {
    if (ports == null) {
      throw new IllegalStateException(
          "queue pair " + queuePair.getQueuePairNum() + " sends no datagrams");
    }
    int at = offset(request);
    ports[request] = Checks.given("a datagram's address handle", port);
    list.putLong(at + Abi.SEND_ADDRESS_HANDLE, port.handle.value());
    list.putInt(at + Abi.SEND_QUEUE_PAIR, queuePairNum);
    list.putInt(at + Abi.SEND_QUEUE_KEY, queueKey);
    return this;
  }

  private int reliable(int request) {
    if (ports != null) {
      throw new IllegalStateException(
          "queue pair " + queuePair.getQueuePairNum() + " sends only datagrams");
    }
    return offset(request);
  }

  private PostSendMethod overlay(int at) {
    int opcode = list.getInt(at + Abi.SEND_OPCODE);
    if (opcode == Abi.OPCODE_COMPARE_AND_SWAP || opcode == Abi.OPCODE_FETCH_AND_ADD) {
      list.putLong(at + Abi.SEND_COMPARE_OR_ADD, list.getLong(at + KEPT_OPERAND));
    } else {
      list.putInt(at + Abi.SEND_REMOTE_KEY, list.getInt(at + Abi.SEND_ATOMIC_KEY));
    }
    return this;
  }
}
