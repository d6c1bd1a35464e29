package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Codes;
import io.ferroverbs.internal.FastPath;
import java.util.List;

/** Posts a list of requests to a send queue. Each execution sends what the memory holds then. */
public final class PostSendMethod extends PreparedPost<PostSendMethod> {
  /**
   * C overlays a plain request's key with an atomic one's first operand. Each also has a place of
   * its own, so that the opcode can change: the operand here, and the key where atomics have it.
   */
  private static final int KEPT_OPERAND = Abi.SEND_RESERVED;

  /**
   * A driver follows an inline request's addresses unchecked, so it must never find that flag in
   * memory that another thread can change. Only a checked copy takes the flags from here.
   */
  private static final int ALL_FLAGS = Abi.SEND_RESERVED + Long.BYTES;

  private static final int PLAIN_FLAGS = Abi.FLAG_FENCE | Abi.FLAG_SIGNALED | Abi.FLAG_SOLICITED;
  private static final Codes<SendWorkRequest.Opcode> OPCODES =
      new Codes<>(SendWorkRequest.Opcode.values(), SendWorkRequest.Opcode::getValue);

  /** Each datagram's port, or null on a reliable queue pair. */
  private final AddressHandle[] ports;

  PostSendMethod(QueuePair queuePair, List<SendWorkRequest> requests) throws VerbsException {
    this(queuePair, Checks.given("the list of requests", requests).toArray());
  }

  private PostSendMethod(QueuePair queuePair, Object[] requests) throws VerbsException {
    super(queuePair.handle, queuePair, queuePair.getProtectionDomain(), requests, Abi.SEND_BYTES);

    boolean datagrams = queuePair.getQueuePairType() == QueuePair.Type.IBV_QPT_UD;
    ports = datagrams ? new AddressHandle[requests.length] : null;
    for (int index = 0; index < requests.length; index++) {
      describe((SendWorkRequest) requests[index], index);
    }
    inheritApproval();
  }

  private void describe(SendWorkRequest request, int index) throws VerbsException {
    int opcode = request.getOpcode().getValue();
    int flags = request.getSendFlags();
    kinds |= 1 << opcode | ((flags & ~PLAIN_FLAGS) == 0 ? 0 : UNUSUAL);
    if (opcode == Abi.OPCODE_READ) {
      for (ScatterGatherElement sink : request.getSgeList()) {
        queuePair.getProtectionDomain().getContext().checkSink(sink.getLocalKey());
      }
    }
    int at = index * Abi.SEND_BYTES;
    putFlags(at, flags);
    list.putInt(at + Abi.SEND_OPCODE, opcode);
    list.putInt(at + Abi.SEND_IMMEDIATE, Block.networkOrder(request.getImmediateData()));
    if (ports != null) {
      setDestination(
          index,
          request.getAddressHandle(),
          request.getRemoteQueuePairNum(),
          request.getRemoteQueueKey());
    } else {
      list.putLong(at + Abi.SEND_REMOTE_ADDRESS, request.getRdma().getRemoteAddress());
      list.putLong(at + Abi.SEND_SWAP, request.getSwap());
      int key = request.getRdma().getRemoteKey();
      long operand = request.getCompareAdd();
      list.putInt(at + Abi.SEND_ATOMIC_KEY, key);
      list.putLong(at + KEPT_OPERAND, operand);
      overlay(at, opcode, key, operand);
    }
  }

  @Override
  int post() {
    return isApproved
        ? FastPath.postApprovedSends(handle, slot, address)
        : FastPath.post(Abi.LIST_SENDS, handle, address);
  }

  @Override
  long postAndPoll(PollCQMethod poll) {
    return isApproved
        ? FastPath.postApprovedSendsAndPoll(
            handle, slot, address, poll.handle, poll.slot, poll.address, poll.most)
        : FastPath.postAndPoll(
            Abi.LIST_SENDS, handle, address, poll.handle, poll.slot, poll.address, poll.most);
  }

  /** Returns what a request does. */
  public SendWorkRequest.Opcode getOpcode(int request) {
    return OPCODES.find(list.getInt(offset(request) + Abi.SEND_OPCODE), null);
  }

  /** Returns a request's flags. */
  public int getSendFlags(int request) {
    return list.getInt(offset(request) + ALL_FLAGS);
  }

  /** Returns a request's immediate data. */
  public int getImmediateData(int request) {
    return Block.networkOrder(list.getInt(offset(request) + Abi.SEND_IMMEDIATE));
  }

  /** Returns the remote address of a read, a write or an atomic operation. */
  public long getRemoteAddress(int request) {
    return list.getLong(reliable(request) + Abi.SEND_REMOTE_ADDRESS);
  }

  /** Returns the remote key of a read, a write or an atomic operation. */
  public int getRemoteKey(int request) {
    return list.getInt(reliable(request) + Abi.SEND_ATOMIC_KEY);
  }

  /** Returns the value that an atomic operation compares with, or adds. */
  public long getCompareAdd(int request) {
    return list.getLong(reliable(request) + KEPT_OPERAND);
  }

  /** Returns the value that a compare-and-swap swaps in. */
  public long getSwap(int request) {
    return list.getLong(reliable(request) + Abi.SEND_SWAP);
  }

  /** Returns the port that a datagram goes to. */
  public AddressHandle getAddressHandle(int request) {
    return ports[datagram(request) / Abi.SEND_BYTES];
  }

  /** Returns the number of the queue pair that a datagram goes to. */
  public int getRemoteQueuePairNum(int request) {
    return list.getInt(datagram(request) + Abi.SEND_QUEUE_PAIR);
  }

  /** Returns the queue key that a datagram presents. */
  public int getRemoteQueueKey(int request) {
    return list.getInt(datagram(request) + Abi.SEND_QUEUE_KEY);
  }

  /** Changes what a request does. */
  public PostSendMethod setOpcode(int request, SendWorkRequest.Opcode opcode) {
    int at = offset(request);
    int code = Checks.given("the opcode", opcode).getValue();
    if (list.getInt(at + Abi.SEND_OPCODE) != code) {
      kinds |= UNUSUAL;
      isApproved = false;
    }
    list.putInt(at + Abi.SEND_OPCODE, code);
    return ports == null ? overlay(at) : this;
  }

  /** Changes a request's flags. */
  public PostSendMethod setSendFlags(int request, int flags) {
    putFlags(offset(request), flags);
    return this;
  }

  private void putFlags(int at, int flags) {
    isApproved &= (flags & ~PLAIN_FLAGS) == 0;
    list.putInt(at + Abi.SEND_FLAGS, flags & PLAIN_FLAGS);
    list.putInt(at + ALL_FLAGS, flags);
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
    int at = datagram(request);
    ports[request] = Checks.given("a datagram's address handle", port);
    list.putLong(at + Abi.SEND_ADDRESS_HANDLE, port.handle.value());
    list.putInt(at + Abi.SEND_QUEUE_PAIR, queuePairNum);
    list.putInt(at + Abi.SEND_QUEUE_KEY, queueKey);
    return this;
  }

  private int datagram(int request) {
    if (ports == null) {
      throw new IllegalStateException(
          "queue pair " + queuePair.getQueuePairNum() + " sends no datagrams");
    }
    return offset(request);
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
    overlay(at, opcode, list.getInt(at + Abi.SEND_ATOMIC_KEY), list.getLong(at + KEPT_OPERAND));
    return this;
  }

  private void overlay(int at, int opcode, int key, long operand) {
    if (opcode == Abi.OPCODE_COMPARE_AND_SWAP || opcode == Abi.OPCODE_FETCH_AND_ADD) {
      list.putLong(at + Abi.SEND_COMPARE_OR_ADD, operand);
    } else {
      list.putInt(at + Abi.SEND_REMOTE_KEY, key);
    }
  }
}
