package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.nio.ByteBuffer;

/** Argument checks, and the failures that Java finds by itself. */
public final class Checks {
  private Checks() {}

  public static <T> T given(String what, T value) {
    if (value == null) {
      throw new IllegalArgumentException(what + " is null");
    }
    return value;
  }

  public static void direct(ByteBuffer buffer) {
    if (!given("the buffer", buffer).isDirect()) {
      throw new IllegalArgumentException(
          "the buffer is on the heap, where it can move. Use ByteBuffer.allocateDirect");
    }
  }

  public static int notNegative(String what, int value) {
    return (int) notNegative(what, (long) value);
  }

  public static long notNegative(String what, long value) {
    if (value < 0) {
      throw new IllegalArgumentException(what + " is " + value + ", which is negative");
    }
    return value;
  }

  public static int within(String what, int value, int least, int most) {
    if (value < least || value > most) {
      throw new IllegalArgumentException(
          what + " is " + value + ", outside the range from " + least + " to " + most);
    }
    return value;
  }

  /** Passes on the result of a native method that cannot throw, or throws in its place. */
  public static long succeeded(long result) throws VerbsException {
    if (result == Abi.FAILED) {
      NativeRuntime.throwLastFailure();
    }
    return result;
  }

  /** For the handle of a method that declares no exception. */
  public static RuntimeException unchecked(Throwable thrown) {
    if (thrown instanceof Error error) {
      throw error;
    }
    return (RuntimeException) thrown;
  }

  public static VerbsException closed(String verb, String what) {
    return new VerbsException(
        VerbsException.Kind.CLOSED, verb, Abi.EBADF, what + " is closed", null);
  }

  public static VerbsException foreign(String verb, String detail) {
    return new VerbsException(VerbsException.Kind.FOREIGN, verb, Abi.EINVAL, detail, null);
  }

  public static VerbsException wrongState(String verb, String detail) {
    return new VerbsException(VerbsException.Kind.WRONG_STATE, verb, Abi.EINVAL, detail, null);
  }

  public static VerbsException unsupported(String verb, String feature, String remedy) {
    String detail = feature + " is unsupported";
    return new VerbsException(
        VerbsException.Kind.UNSUPPORTED, verb, Abi.EOPNOTSUPP, detail, remedy);
  }
}
