package io.ferroverbs;

import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeRuntime;
import io.ferroverbs.internal.Threads;
import java.io.IOException;
import java.util.BitSet;

/** The processors that the calling thread may run on, for a thread that polls. */
public final class Affinity {
  private Affinity() {}

  /** Returns the processors, numbered as Linux does. */
  public static BitSet get() throws IOException {
    Library.require();
    return BitSet.valueOf(NativeRuntime.affinity());
  }

  /**
   * Confines the calling thread, and the threads that it starts later, to those of these processors
   * that the process may use. The thread that serves the embedded devices is not affected.
   *
   * @throws IllegalArgumentException if the process may use none of them
   * @throws IllegalStateException on a virtual thread, which shares its carrier with others
   */
  public static void set(BitSet processors) throws IOException {
    Checks.given("the set of processors", processors);
    if (Threads.isVirtual()) {
      throw new IllegalStateException("a virtual thread has no affinity of its own");
    }
    Library.require();
    NativeRuntime.setAffinity(processors.toLongArray());
  }
}
