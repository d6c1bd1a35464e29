package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Codes;
import java.nio.LongBuffer;

/**
 * The outcome of one request. After a failure on an adapter, only the id, the status, the vendor's
 * error and the queue pair's number are sure to be right.
 */
public class WorkCompletion implements Cloneable {
  /** The flag that says that the first 40 bytes of a datagram's buffer hold a routing header. */
  public static final int IBV_WC_GRH = Abi.CARRIES_ROUTING_HEADER;

  /** The flag that says that immediate data is present. */
  public static final int IBV_WC_WITH_IMM = Abi.CARRIES_IMMEDIATE;

  /** What kind of request it was. Later releases may add more. */
  public enum Opcode {
    /** A send. */
    IBV_WC_SEND(Abi.COMPLETED_SEND),
    /** A write. */
    IBV_WC_RDMA_WRITE(Abi.COMPLETED_WRITE),
    /** A read. */
    IBV_WC_RDMA_READ(Abi.COMPLETED_READ),
    /** A receive. */
    IBV_WC_RECV(Abi.COMPLETED_RECEIVE),
    /** A compare-and-swap. */
    IBV_WC_COMP_SWAP(Abi.COMPLETED_COMPARE_AND_SWAP),
    /** A fetch-and-add. */
    IBV_WC_FETCH_ADD(Abi.COMPLETED_FETCH_AND_ADD),
    /** A receive that a write with immediate data consumed. */
    IBV_WC_RECV_RDMA_WITH_IMM(Abi.COMPLETED_RECEIVE_WRITE_IMMEDIATE);

    private static final Codes<Opcode> CODES = new Codes<>(values(), Opcode::getValue);

    private final int value;

    Opcode(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_wc_opcode}. */
    public int getValue() {
      return value;
    }
  }

  /** How a request ended. */
  public enum Status {
    /** Success. */
    IBV_WC_SUCCESS(Abi.STATUS_SUCCESS),
    /** The message is too long for its receive. */
    IBV_WC_LOC_LEN_ERR(Abi.STATUS_LOCAL_LENGTH_ERROR),
    /** The request does not suit its queue pair. */
    IBV_WC_LOC_QP_OP_ERR(Abi.STATUS_LOCAL_OPERATION_ERROR),
    /** The request does not suit its end-to-end context. */
    IBV_WC_LOC_EEC_OP_ERR(Abi.STATUS_LOCAL_CONTEXT_ERROR),
    /** A local element has a wrong key, range or access. */
    IBV_WC_LOC_PROT_ERR(Abi.STATUS_LOCAL_PROTECTION_ERROR),
    /** The request was dropped after an earlier failure or a disconnect. */
    IBV_WC_WR_FLUSH_ERR(Abi.STATUS_FLUSHED),
    /** A memory window could not be bound. */
    IBV_WC_MW_BIND_ERR(Abi.STATUS_WINDOW_BIND_ERROR),
    /** The peer's response does not fit the request. */
    IBV_WC_BAD_RESP_ERR(Abi.STATUS_BAD_RESPONSE),
    /** The peer's write with immediate data broke local protection. */
    IBV_WC_LOC_ACCESS_ERR(Abi.STATUS_LOCAL_ACCESS_ERROR),
    /** The peer found the request invalid. */
    IBV_WC_REM_INV_REQ_ERR(Abi.STATUS_REMOTE_INVALID_REQUEST),
    /** The remote key, range or access is wrong. */
    IBV_WC_REM_ACCESS_ERR(Abi.STATUS_REMOTE_ACCESS_ERROR),
    /** The peer could not carry the request out. */
    IBV_WC_REM_OP_ERR(Abi.STATUS_REMOTE_OPERATION_ERROR),
    /** The peer did not answer. */
    IBV_WC_RETRY_EXC_ERR(Abi.STATUS_RETRIES_EXCEEDED),
    /** The peer posted no receive in time. */
    IBV_WC_RNR_RETRY_EXC_ERR(Abi.STATUS_RECEIVER_NOT_READY),
    /** The request crosses reliable datagram domains. */
    IBV_WC_LOC_RDD_VIOL_ERR(Abi.STATUS_LOCAL_DOMAIN_VIOLATION),
    /** The peer found the reliable datagram request invalid. */
    IBV_WC_REM_INV_RD_REQ_ERR(Abi.STATUS_REMOTE_INVALID_DATAGRAM_REQUEST),
    /** The peer aborted the operation. */
    IBV_WC_REM_ABORT_ERR(Abi.STATUS_REMOTE_ABORTED),
    /** The end-to-end context's number is invalid. */
    IBV_WC_INV_EECN_ERR(Abi.STATUS_INVALID_CONTEXT_NUMBER),
    /** The end-to-end context's state is invalid. */
    IBV_WC_INV_EEC_STATE_ERR(Abi.STATUS_INVALID_CONTEXT_STATE),
    /** The device failed. */
    IBV_WC_FATAL_ERR(Abi.STATUS_FATAL),
    /** The peer's response did not come in time. */
    IBV_WC_RESP_TIMEOUT_ERR(Abi.STATUS_RESPONSE_TIMEOUT),
    /** An error with no name of its own. */
    IBV_WC_GENERAL_ERR(Abi.STATUS_GENERAL_ERROR);

    private static final Codes<Status> CODES = new Codes<>(values(), Status::getValue);

    private final int value;

    Status(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_wc_status}. */
    public int getValue() {
      return value;
    }

    /** Returns what the status means and what usually causes it. */
    public String getExplanation() {
      return Abi.explainStatus(value);
    }
  }

  // The C struct, word for word: the getters pick their fields. Only a receive has the last two.
  private long id;
  private long statusAndOpcode;
  private long errorAndLength;
  private long immediateAndQueuePair;
  private long sourceAndFlags;
  private long datagram;

  /** Starts as a successful send, to be filled by a poll. */
  public WorkCompletion() {}

  void load(LongBuffer polled, int at) {
    immediateAndQueuePair = polled.get(at + Abi.COMPLETION_IMMEDIATE / Long.BYTES);
    long kind = polled.get(at + Abi.COMPLETION_STATUS / Long.BYTES);
    id = polled.get(at + Abi.COMPLETION_ID / Long.BYTES);
    statusAndOpcode = kind;
    errorAndLength = polled.get(at + Abi.COMPLETION_VENDOR_ERROR / Long.BYTES);
    if (field(kind, Abi.COMPLETION_OPCODE) >= Abi.COMPLETED_RECEIVE) {
      sourceAndFlags = polled.get(at + Abi.COMPLETION_SOURCE_QUEUE_PAIR / Long.BYTES);
      datagram = polled.get(at + Abi.COMPLETION_PARTITION_INDEX / Long.BYTES);
    } else {
      sourceAndFlags = 0;
      datagram = 0;
    }
  }

  /** What starts at this offset of the struct. Every platform that we run on is little-endian. */
  private static int field(long word, int offset) {
    return (int) (word >>> offset % Long.BYTES * Byte.SIZE);
  }

  private int status() {
    return field(statusAndOpcode, Abi.COMPLETION_STATUS);
  }

  /** Returns the id that the request was given. */
  public long getWorkRequestId() {
    return id;
  }

  /** Returns how the request ended. */
  public Status getStatus() {
    return status() == Abi.STATUS_SUCCESS
        ? Status.IBV_WC_SUCCESS
        : Status.CODES.find(status(), Status.IBV_WC_GENERAL_ERR);
  }

  /** Throws an exception that explains the status, unless that is success. */
  public void check() throws CompletionStatusException {
    if (status() != Abi.STATUS_SUCCESS) {
      throw new CompletionStatusException(this);
    }
  }

  /** Returns what kind of request it was. It is never null. */
  public Opcode getOpcode() {
    return Opcode.CODES.find(field(statusAndOpcode, Abi.COMPLETION_OPCODE), Opcode.IBV_WC_SEND);
  }

  /** Returns the bytes received or read. A datagram's count includes 40 bytes of routing header. */
  public int getByteLength() {
    return field(errorAndLength, Abi.COMPLETION_BYTE_LEN);
  }

  /** Tells whether immediate data came with the message. */
  public boolean hasImmediateData() {
    return (getWorkCompletionFlags() & IBV_WC_WITH_IMM) != 0;
  }

  /** Returns the immediate data as its sender gave it, or zero if there is none. */
  public int getImmediateData() {
    return hasImmediateData()
        ? Block.networkOrder(field(immediateAndQueuePair, Abi.COMPLETION_IMMEDIATE))
        : 0;
  }

  /** Returns the number of the local queue pair. */
  public int getQueuePairNum() {
    return field(immediateAndQueuePair, Abi.COMPLETION_QUEUE_PAIR);
  }

  /** Returns the number of the queue pair that sent a datagram. */
  public int getSrcQueuePair() {
    return field(sourceAndFlags, Abi.COMPLETION_SOURCE_QUEUE_PAIR);
  }

  /** Returns the local identifier of the port that sent a datagram. */
  public int getSourceLid() {
    return Short.toUnsignedInt((short) field(datagram, Abi.COMPLETION_SOURCE_LID));
  }

  /** Returns a datagram's service level. */
  public int getServiceLevel() {
    return (byte) field(datagram, Abi.COMPLETION_SERVICE_LEVEL);
  }

  /** Returns the driver's own detail on a failure. */
  public int getVendorError() {
    return field(errorAndLength, Abi.COMPLETION_VENDOR_ERROR);
  }

  /** Returns a sum of {@link #IBV_WC_GRH} and {@link #IBV_WC_WITH_IMM}. */
  public int getWorkCompletionFlags() {
    return field(sourceAndFlags, Abi.COMPLETION_FLAGS);
  }

  /** Returns the index of a datagram's partition key. */
  public short getWorkCompletionQueueIndex() {
    return (short) field(datagram, Abi.COMPLETION_PARTITION_INDEX);
  }

  /** Returns a copy, which later polls leave alone. */
  @Override
  public WorkCompletion clone() {
    try {
      return (WorkCompletion) super.clone();
    } catch (CloneNotSupportedException impossible) {
      throw new AssertionError(impossible);
    }
  }

  @Override
  public String toString() {
    String request = "request " + id + " on queue pair " + getQueuePairNum();
    return status() == Abi.STATUS_SUCCESS
        ? request + " succeeded: " + getOpcode() + ", " + getByteLength() + " bytes"
        : request + " ended with " + getStatus() + ". " + getStatus().getExplanation();
  }
}
