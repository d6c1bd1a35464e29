package io.ferroverbs;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Library;

/** The library as a whole: its version, and whether it can run here. */
public final class Ferroverbs {
  private Ferroverbs() {}

  /** Returns the version, such as {@code 0.2.0}. */
  public static String getVersion() {
    return Abi.VERSION;
  }

  /**
   * Tells whether the native library loads, and never throws. If it does, the embedded devices can
   * be opened; {@link com.ibm.net.rdma.jverbs.verbs.VerbsContext#getDeviceNames} shows whether
   * there is an adapter too.
   */
  public static boolean isAvailable() {
    try {
      ensureAvailable();
      return true;
    } catch (VerbsException unavailable) {
      return false;
    }
  }

  /**
   * Loads the native library, as any first use does.
   *
   * @throws VerbsException with the cause and the remedy, if it does not load
   */
  public static void ensureAvailable() throws VerbsException {
    Library.require();
  }
}
