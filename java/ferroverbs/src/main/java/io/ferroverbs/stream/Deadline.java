package io.ferroverbs.stream;

import io.ferroverbs.internal.Checks;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** When a wait that has begun gives up. */
record Deadline(long start, long nanos) {
  static final long NEVER = Long.MAX_VALUE;

  static Deadline after(long nanos) {
    return new Deadline(nanos == NEVER ? 0 : System.nanoTime(), nanos);
  }

  static long nanos(Duration timeout) {
    return Math.max(0, TimeUnit.NANOSECONDS.convert(Checks.given("the timeout", timeout)));
  }

  long nanosLeft() {
    return nanos == NEVER ? NEVER : Math.max(0, nanos - (System.nanoTime() - start));
  }

  /** Rounds up, and gives a negative number for no limit. */
  int millisLeft() {
    return nanos == NEVER ? -1 : (int) Math.min(Integer.MAX_VALUE, nanosLeft() / 1_000_000 + 1);
  }
}
