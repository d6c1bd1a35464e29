package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;

/** A request for the send queue: a message, or an operation on a peer's memory. */
public class SendWorkRequest extends WorkRequest {
  /** Do not start until earlier reads and atomic operations have finished. */
  public static final int IBV_SEND_FENCE = Abi.FLAG_FENCE;

  /** Give a completion. A request that fails gives one anyway. */
  public static final int IBV_SEND_SIGNALED = Abi.FLAG_SIGNALED;

  /** Notify a peer that waits for solicited messages only. */
  public static final int IBV_SEND_SOLICITED = Abi.FLAG_SOLICITED;

  /** Copy the data while posting, so that it may change at once. It must still lie in a region. */
  public static final int IBV_SEND_INLINE = Abi.FLAG_INLINE;

  /** What a request does. Later releases may add more. */
  public enum Opcode {
    /** Read from remote memory. */
    IBV_WR_RDMA_READ(Abi.OPCODE_READ),
    /** Write to remote memory. */
    IBV_WR_RDMA_WRITE(Abi.OPCODE_WRITE),
    /** Send a message into one of the peer's receives. */
    IBV_WR_SEND(Abi.OPCODE_SEND),
    /** Write, then complete one of the peer's receives with immediate data. */
    IBV_WR_RDMA_WRITE_WITH_IMM(Abi.OPCODE_WRITE_WITH_IMMEDIATE),
    /** Send a message with immediate data. */
    IBV_WR_SEND_WITH_IMM(Abi.OPCODE_SEND_WITH_IMMEDIATE),
    /** Compare and swap an aligned remote long. Its old value lands in one element of 8 bytes. */
    IBV_WR_ATOMIC_CMP_AND_SWP(Abi.OPCODE_COMPARE_AND_SWAP),
    /** Add to an aligned remote long. Its old value lands in one element of 8 bytes. */
    IBV_WR_ATOMIC_FETCH_AND_ADD(Abi.OPCODE_FETCH_AND_ADD);

    private final int value;

    Opcode(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_wr_opcode}. */
    public int getValue() {
      return value;
    }
  }

  /** The remote memory of a read, a write or an atomic operation. */
  public static final class Rdma {
    private long address;
    private int key;

    Rdma() {}

    /** Returns the address in the peer's process. */
    public long getRemoteAddress() {
      return address;
    }

    /** Sets the address in the peer's process. */
    public void setRemoteAddress(long address) {
      this.address = address;
    }

    /** Returns the remote key of the peer's region. */
    public int getRemoteKey() {
      return key;
    }

    /** Sets the remote key of the peer's region. */
    public void setRemoteKey(int key) {
      this.key = key;
    }
  }

  private final Rdma rdma = new Rdma();
  private Opcode opcode = Opcode.IBV_WR_SEND;
  private int flags;
  private int immediate;
  private long compareAdd;
  private long swap;
  private AddressHandle addressHandle;
  private int remoteQueuePair;
  private int remoteQueueKey;

  /** Starts as an unsignalled send with no elements. */
  public SendWorkRequest() {}

  /** Returns what the request does. */
  public Opcode getOpcode() {
    return opcode;
  }

  /** Sets what the request does. */
  public void setOpcode(Opcode opcode) {
    this.opcode = Checks.given("the opcode", opcode);
  }

  /** Returns the flags. */
  public int getSendFlags() {
    return flags;
  }

  /** Sets the flags, as a sum of the {@code IBV_SEND} constants. */
  public void setSendFlags(int flags) {
    this.flags = flags;
  }

  /** Returns the remote memory, to be changed in place. */
  public Rdma getRdma() {
    return rdma;
  }

  /** Returns the immediate data. */
  public int getImmediateData() {
    return immediate;
  }

  /** Sets the immediate data. The library puts it in network byte order. */
  public void setImmediateData(int value) {
    immediate = value;
  }

  /** Returns the value that an atomic operation compares with, or adds. */
  public long getCompareAdd() {
    return compareAdd;
  }

  /** Sets the value to compare with, or to add. The remote long is in its host's byte order. */
  public void setCompareAdd(long value) {
    compareAdd = value;
  }

  /** Returns the value to swap in. */
  public long getSwap() {
    return swap;
  }

  /** Sets the value to swap in if the comparison holds. */
  public void setSwap(long value) {
    swap = value;
  }

  /** Sets where a datagram goes: a port, a queue pair there, and that one's queue key. */
  public void setDestination(AddressHandle port, int queuePairNum, int queueKey) {
    addressHandle = Checks.given("the address handle", port);
    remoteQueuePair = queuePairNum;
    remoteQueueKey = queueKey;
  }

  /** Returns the port that a datagram goes to, or null. */
  public AddressHandle getAddressHandle() {
    return addressHandle;
  }

  /** Returns the number of the queue pair that a datagram goes to. */
  public int getRemoteQueuePairNum() {
    return remoteQueuePair;
  }

  /** Returns the queue key that a datagram presents. */
  public int getRemoteQueueKey() {
    return remoteQueueKey;
  }
}
