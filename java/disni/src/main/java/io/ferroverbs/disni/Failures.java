package io.ferroverbs.disni;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.io.UncheckedIOException;

/** What the provider refuses by itself. */
final class Failures {
  private static final int EBADF = 9;
  private static final int EINVAL = 22;
  private static final int EOPNOTSUPP = 95;

  interface Call<T> {
    T run() throws IOException;
  }

  private Failures() {}

  /** In DiSNI it is the driver that refuses a bad argument, so programs catch an IOException. */
  static <T> T checked(String verb, Call<T> call) throws IOException {
    try {
      return call.run();
    } catch (IllegalArgumentException refusal) {
      throw new IOException(verb + ": " + refusal.getMessage(), refusal);
    } catch (UncheckedIOException wrapped) {
      throw wrapped.getCause();
    }
  }

  static IOException unsupported(String verb, String feature, String remedy) {
    return new VerbsException(
        VerbsException.Kind.UNSUPPORTED, verb, EOPNOTSUPP, feature + " is unsupported", remedy);
  }

  static IOException badRequest(String detail) {
    return new VerbsException(
        VerbsException.Kind.REQUEST, "prepare requests", EINVAL, detail, null);
  }

  static IOException closed(String verb, String what) {
    return new VerbsException(VerbsException.Kind.CLOSED, verb, EBADF, what + " is closed", null);
  }

  /** In DiSNI, destroying a resource twice throws. Returns its number for success. */
  static int destroy(String what, boolean isOpen, Runnable close) throws IOException {
    if (!isOpen) {
      throw closed("destroy", what);
    }
    close.run();
    return 0;
  }
}
