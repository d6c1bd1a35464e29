package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;
import java.nio.LongBuffer;
import java.util.Arrays;

/** A request at one moment. A number that does not apply is -1. */
public final class Details {
  /** How far a request has come. */
  public enum State {
    /** Nothing of it is posted, or a receive has not matched. */
    WAITING(Abi.STAGE_WAITING),
    /** Its bytes are crossing. */
    MOVING(Abi.STAGE_MOVING),
    /** A message has left or been offered, and its receiver has not answered. */
    AWAITING_PEER(Abi.STAGE_AWAITING_PEER),
    /** It has ended well. */
    SUCCEEDED(Abi.STAGE_SUCCEEDED),
    /** It has failed, or was cancelled. */
    FAILED(Abi.STAGE_FAILED);

    private static final Codes<State> CODES = new Codes<>(values(), state -> state.code);

    private final int code;

    State(int code) {
      this.code = code;
    }
  }

  /** What a receiver says of a message whose sender waits. */
  public enum Report {
    /** A receive took it. */
    RECEIVED,
    /** It was too long for its receive, which failed. The send still succeeds. */
    TOO_LONG
  }

  private final long id;
  private final Peer peer;
  private final Object attachment;
  private final long[] numbers;
  private final byte[] localId;
  private final byte[] remoteId;
  private final Window window;

  /** After the fields come a number for each byte of the two ids, and then any window's. */
  Details(long id, Peer peer, Object attachment, long[] numbers) {
    this.id = id;
    this.peer = peer;
    this.attachment = attachment;
    this.numbers = numbers;
    LongBuffer rest = LongBuffer.wrap(numbers).position(Abi.DETAIL_FIELDS);
    localId = takeId(rest, numbers[Abi.DETAIL_LOCAL_ID_LENGTH]);
    remoteId = takeId(rest, numbers[Abi.DETAIL_REMOTE_ID_LENGTH]);
    window =
        rest.hasRemaining()
            ? new Window(Arrays.copyOfRange(numbers, rest.position(), numbers.length))
            : null;
  }

  private static byte[] takeId(LongBuffer numbers, long length) {
    if (length == Abi.ABSENT) {
      return null;
    }
    byte[] bytes = new byte[(int) length];
    for (int index = 0; index < length; index++) {
      bytes[index] = (byte) numbers.get();
    }
    return bytes;
  }

  /** Returns the operation's name within its worker. */
  public long getId() {
    return id;
  }

  /** Returns the other end. A receive from any peer has none until it matches. */
  public Peer getPeer() {
    return peer;
  }

  /** Returns a message's tag. */
  public long getTag() {
    return numbers[Abi.DETAIL_TAG];
  }

  /** Returns what it does. */
  public Operation getOperation() {
    return Operation.of(numbers[Abi.DETAIL_OPERATION]);
  }

  /** Returns how far it has come. */
  public State getState() {
    return State.CODES.find(numbers[Abi.DETAIL_STATE], null);
  }

  /** Tells whether the device uses its memory in place. */
  public boolean isRegistered() {
    return hasFlag(Abi.ASKED_REGISTERED);
  }

  /** Returns a send's mode, or null if it is no send. */
  public SendMode getSendMode() {
    if (getOperation() != Operation.SEND) {
      return null;
    } else if (hasFlag(Abi.ASKED_SYNCHRONOUS)) {
      return SendMode.SYNCHRONOUS;
    }
    return hasFlag(Abi.ASKED_BUFFERED) ? SendMode.BUFFERED : SendMode.STANDARD;
  }

  /** Tells whether it was {@linkplain Request#setExclusive declared exclusive}. */
  public boolean isExclusive() {
    return hasFlag(Abi.ASKED_EXCLUSIVE);
  }

  private boolean hasFlag(int flag) {
    return (numbers[Abi.DETAIL_FLAGS] & flag) != 0;
  }

  /** Returns the request's {@linkplain Request#setAttachment attachment}, or null. */
  public Object getAttachment() {
    return attachment;
  }

  /** Returns the id for this side's probe, or null. A {@code long} is 8 bytes, big-endian. */
  public byte[] getLocalId() {
    return localId == null ? null : localId.clone();
  }

  /** Returns the id for the peer's probe, or null. A {@code long} is 8 bytes, big-endian. */
  public byte[] getRemoteId() {
    return remoteId == null ? null : remoteId.clone();
  }

  /** Tells whether a frame from the peer ends it, and not something on this side. */
  public boolean needsAcknowledgement() {
    return numbers[Abi.DETAIL_COMPLETED_BY] == Abi.ENDED_BY_ACKNOWLEDGEMENT;
  }

  /** Returns how many bytes were asked for. Once a receive has matched, that is its message's. */
  public long getSize() {
    return numbers[Abi.DETAIL_SIZE];
  }

  /** Returns how many of them have yet to cross. */
  public long getRemaining() {
    return numbers[Abi.DETAIL_REMAINING];
  }

  /** Returns how many bytes it has put on the wire so far, with its own frames and with holes. */
  public long getWireBytes() {
    return numbers[Abi.DETAIL_WIRE_BYTES];
  }

  /** Returns the group that it belongs to. */
  public int getGroup() {
    return (int) numbers[Abi.DETAIL_GROUP];
  }

  /** Returns how many work completions it awaits. */
  public int getCompletionsOwed() {
    return (int) numbers[Abi.DETAIL_COMPLETIONS_OWED];
  }

  /** Returns the address of its memory, or zero for an array. */
  public long getLocalAddress() {
    return numbers[Abi.DETAIL_LOCAL_ADDRESS];
  }

  /** Returns the address of the peer's memory that it writes or reads. */
  public long getRemoteAddress() {
    return numbers[Abi.DETAIL_REMOTE_ADDRESS];
  }

  /** Returns the address of the staging buffer of its oldest window in flight. */
  public long getStagingAddress() {
    return numbers[Abi.DETAIL_STAGING_ADDRESS];
  }

  /** Returns the id of its latest read or write, or zero. */
  public long getWorkRequestId() {
    return numbers[Abi.DETAIL_WORK_ID];
  }

  /** Returns what the receiver has said, or null. */
  public Report getReport() {
    long report = numbers[Abi.DETAIL_REPORT];
    if (report == Abi.ABSENT) {
      return null;
    }
    return report == Abi.ANSWER_RECEIVED ? Report.RECEIVED : Report.TOO_LONG;
  }

  /** Tells whether it is a send, or a receive that has matched, and was not cancelled. */
  public boolean hasMessage() {
    return (numbers[Abi.DETAIL_MESSAGE_BITS] & 1) != 0;
  }

  /** Tells whether its message is still on its way. */
  public boolean isOutstanding() {
    return (numbers[Abi.DETAIL_MESSAGE_BITS] & 2) != 0;
  }

  /** Tells whether its message takes up attached space. */
  public boolean holdsSpace() {
    return (numbers[Abi.DETAIL_MESSAGE_BITS] & 4) != 0;
  }

  /** Returns {@link #hasMessage}, {@link #isOutstanding} and {@link #holdsSpace} as bits 0 to 2. */
  public int getMessageBits() {
    return (int) numbers[Abi.DETAIL_MESSAGE_BITS];
  }

  /** Returns where a buffered message lies in the attached space. */
  public long getSpaceOffset() {
    return numbers[Abi.DETAIL_SPACE_OFFSET];
  }

  /** Returns its oldest window in flight, or null. */
  public Window getWindow() {
    return window;
  }
}
