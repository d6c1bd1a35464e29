package io.ferroverbs.disni;

import java.io.IOException;
import java.io.InterruptedIOException;

/**
 * DiSNI's waits know nothing of interrupts, and its threads try again after any exception. If the
 * status of an interrupted thread made each wait throw, they would spin.
 */
final class Waits {
  private Waits() {}

  /** An interrupt ends the wait that it meets, as a timeout does, and its status stays set. */
  static <T> T despiteInterrupts(Failures.Call<T> wait, T timedOut) throws IOException {
    boolean wasInterrupted = Thread.interrupted();
    try {
      return wait.run();
    } catch (InterruptedIOException interrupt) {
      return timedOut;
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
