package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** What a request does. */
public enum Operation {
  /** Writes a peer's memory. */
  PUT(Abi.OPERATION_PUT),
  /** Reads a peer's memory. */
  GET(Abi.OPERATION_GET),
  /** Sends a message. */
  SEND(Abi.OPERATION_SEND),
  /** Receives a message. */
  RECEIVE(Abi.OPERATION_RECEIVE);

  private static final Codes<Operation> CODES = new Codes<>(values(), it -> it.code);

  private final int code;

  Operation(int code) {
    this.code = code;
  }

  static Operation of(long code) {
    return CODES.find(code, null);
  }
}
