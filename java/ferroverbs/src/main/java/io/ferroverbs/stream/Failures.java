package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.BindException;
import java.net.ConnectException;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.channels.ClosedChannelException;

/** Gives failures the types that code for sockets tells apart. */
final class Failures {
  private Failures() {}

  static IOException of(VerbsException cause) {
    return typed(cause, false);
  }

  static IOException ofConnecting(VerbsException cause) {
    return typed(cause, true);
  }

  private static IOException typed(VerbsException cause, boolean isConnecting) {
    String message = cause.getMessage();
    IOException typed;
    if (cause.getKind() == VerbsException.Kind.CLOSED) {
      typed = new ClosedChannelException();
    } else if (cause.getKind() == VerbsException.Kind.TIMED_OUT) {
      typed = new SocketTimeoutException(message);
    } else if (cause.getErrno() == Abi.EADDRINUSE || cause.getErrno() == Abi.EADDRNOTAVAIL) {
      typed = new BindException(message);
    } else {
      typed = isConnecting ? new ConnectException(message) : new SocketException(message);
    }
    typed.initCause(cause);
    return typed;
  }

  /** Sets the thread's flag too. */
  static InterruptedIOException interrupted() {
    Thread.currentThread().interrupt();
    return new InterruptedIOException("the wait was interrupted");
  }
}
