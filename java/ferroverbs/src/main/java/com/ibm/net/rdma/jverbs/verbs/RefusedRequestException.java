package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** A queue did not take a request. Those before it in the list were posted; the rest were not. */
public final class RefusedRequestException extends VerbsException {
  private static final long serialVersionUID = 1L;

  /** Why a request was not posted. Later releases may add more. */
  public enum Reason {
    /** The queue is full. Poll its completions first. */
    QUEUE_FULL(Abi.REFUSAL_QUEUE_FULL),
    /** The request has more elements than the queue, or a read on this device, allows. */
    TOO_MANY_ELEMENTS(Abi.REFUSAL_TOO_MANY_ELEMENTS),
    /** The inline data is longer than the queue pair allows. */
    INLINE_TOO_LONG(Abi.REFUSAL_INLINE_TOO_LONG),
    /** The inline data does not lie in a region of the queue pair's domain. */
    INLINE_UNREGISTERED(Abi.REFUSAL_INLINE_UNREGISTERED),
    /** The queue pair is not yet in a state to take the request. */
    WRONG_STATE(Abi.REFUSAL_WRONG_STATE),
    /** The device or the type of queue pair does not offer the operation. */
    UNSUPPORTED(Abi.REFUSAL_UNSUPPORTED),
    /** The request contradicts itself, as an inline read does. */
    MALFORMED(Abi.REFUSAL_MALFORMED),
    /** The queue pair takes its receives from a shared queue. */
    SHARED_QUEUE(Abi.REFUSAL_SHARED_QUEUE),
    /** The address handle belongs to another protection domain. */
    FOREIGN_DOMAIN(Abi.REFUSAL_FOREIGN_DOMAIN),
    /** The address handle is closed. */
    ADDRESS_HANDLE_CLOSED(Abi.REFUSAL_ADDRESS_HANDLE_CLOSED),
    /** The driver refused, for a reason that it does not give. */
    DRIVER(Abi.REFUSAL_DRIVER),
    /** The queue pair has failed or disconnected. Some adapters then refuse what others flush. */
    ENDED(Abi.REFUSAL_ENDED);

    static final Codes<Reason> CODES = new Codes<>(values(), reason -> reason.code);

    private final int code;

    Reason(int code) {
      this.code = code;
    }

    private Kind kind() {
      return switch (this) {
        case UNSUPPORTED -> Kind.UNSUPPORTED;
        case WRONG_STATE -> Kind.WRONG_STATE;
        case FOREIGN_DOMAIN -> Kind.FOREIGN;
        case ADDRESS_HANDLE_CLOSED -> Kind.CLOSED;
        case ENDED -> Kind.CONNECTION;
        default -> Kind.REQUEST;
      };
    }

    private int errno() {
      return switch (this) {
        case QUEUE_FULL -> Abi.ENOMEM;
        case UNSUPPORTED -> Abi.EOPNOTSUPP;
        case ENDED -> Abi.ENOTCONN;
        default -> Abi.EINVAL;
      };
    }
  }

  /** Why the request was refused. */
  private final Reason reason;

  /** Its position in the list. */
  private final int index;

  RefusedRequestException(VerbsContext device, int index, Reason reason) {
    super(
        reason.kind(),
        "post request",
        reason.errno(),
        device + " refused request " + index + " of the list. " + Abi.explainRefusal(reason.code),
        null);
    this.reason = reason;
    this.index = index;
  }

  /** Returns why the request was refused. */
  public Reason getReason() {
    return reason;
  }

  /** Returns its position in the list, which is also how many requests were posted. */
  public int getIndex() {
    return index;
  }
}
