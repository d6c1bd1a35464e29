package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Builds the exceptions that native code throws. */
public final class NativeFailures {
  private NativeFailures() {}

  private static Throwable create(int kind, String verb, int errno, String detail, String remedy) {
    String advice = remedy.isEmpty() ? null : remedy;
    if (kind == Abi.ERROR_INVALID_ARGUMENT) {
      return new IllegalArgumentException(
          verb + ": " + detail + (advice == null ? "" : ". " + advice));
    }
    VerbsException.Kind named =
        switch (kind) {
          case Abi.ERROR_UNSUPPORTED -> VerbsException.Kind.UNSUPPORTED;
          case Abi.ERROR_WRONG_STATE -> VerbsException.Kind.WRONG_STATE;
          case Abi.ERROR_FOREIGN -> VerbsException.Kind.FOREIGN;
          case Abi.ERROR_NO_DEVICE -> VerbsException.Kind.NO_DEVICE;
          case Abi.ERROR_CONNECTION -> VerbsException.Kind.CONNECTION;
          case Abi.ERROR_REQUEST -> VerbsException.Kind.REQUEST;
          case Abi.ERROR_OVERFLOW -> VerbsException.Kind.OVERFLOW;
          case Abi.ERROR_TIMED_OUT -> VerbsException.Kind.TIMED_OUT;
          case Abi.ERROR_CLOSED -> VerbsException.Kind.CLOSED;
          case Abi.ERROR_CANCELLED -> VerbsException.Kind.CANCELLED;
          case Abi.ERROR_TRUNCATED -> VerbsException.Kind.TRUNCATED;
          case Abi.ERROR_NO_SPACE -> VerbsException.Kind.NO_SPACE;
          case Abi.ERROR_DENIED -> VerbsException.Kind.DENIED;
          default -> VerbsException.Kind.SYSTEM;
        };
    return new VerbsException(named, verb, errno, detail, advice);
  }
}
