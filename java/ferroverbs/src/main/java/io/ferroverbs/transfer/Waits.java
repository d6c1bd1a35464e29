package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastTransfers;
import io.ferroverbs.internal.InterruptHook;
import io.ferroverbs.internal.NativeWorkers;
import io.ferroverbs.internal.Threads;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/**
 * How threads wait on a worker. Native code decides who spins, who sleeps on the descriptors and
 * who is woken. This parks the others, and looks for interrupts between the steps.
 */
final class Waits {
  /** Gives null for not yet. */
  interface Taker<T> {
    T take() throws IOException;
  }

  static final long FOREVER = Long.MAX_VALUE;

  private static final int SPINS = 64;
  private static final long PAUSE_NANOS = 20_000;

  final ProgressThread thread = new ProgressThread(this);
  final Turns turns = new Turns();

  private final Driver driver;
  private final InterruptHook hook;

  Waits(Driver driver, long worker) {
    this.driver = driver;
    hook = new InterruptHook(() -> NativeWorkers.interruptSleep(worker));
  }

  static long nanos(Duration timeout) {
    return Math.max(0, TimeUnit.NANOSECONDS.convert(Checks.given("the timeout", timeout)));
  }

  /** For connecting and closing, where {@link #FOREVER} stands for the worker's timeout. */
  static long limit(Duration timeout) {
    return Math.min(nanos(timeout), FOREVER - 1);
  }

  /** Waits a moment for a thread that is a few instructions from done, unless it has no core. */
  static void pause(int turn) {
    if (turn < SPINS) {
      Thread.onSpinWait();
    } else if (turn < 2 * SPINS) {
      Thread.yield();
    } else {
      sleepThroughInterrupts();
    }
  }

  /**
   * Virtual threads that only yield take turns among themselves, and keep their carrier from one
   * that a platform thread has woken. A single park would end at once after an interrupt.
   */
  private static void sleepThroughInterrupts() {
    boolean wasInterrupted = false;
    long start = System.nanoTime();
    for (long left = PAUSE_NANOS; left > 0; left = left(PAUSE_NANOS, start)) {
      wasInterrupted |= Thread.interrupted();
      LockSupport.parkNanos(left);
    }
    if (wasInterrupted) {
      Thread.currentThread().interrupt();
    }
  }

  /** For a wait of so long that has given up. One that was not to block ignores interrupts. */
  static void throwIfInterrupted(long nanos) throws InterruptedIOException {
    if (nanos == FOREVER || nanos > 0 && Thread.currentThread().isInterrupted()) {
      throw new InterruptedIOException("the wait for a transfer was interrupted");
    }
  }

  /** Waits until the taker gives something, or time is up. It is asked when the topic holds. */
  <T> T take(int topic, long subject, long nanos, Taker<T> taker) throws IOException {
    T found = taker.take();
    long start = found != null || nanos == 0 || nanos == FOREVER ? 0 : System.nanoTime();
    for (long left = nanos; found == null; left = left(nanos, start)) {
      boolean holds = until(topic, subject, left);
      found = taker.take();
      if (found == null && (!holds || left == 0)) {
        throwIfInterrupted(nanos);
        break;
      }
    }
    return found;
  }

  void uninterruptibly(int topic, long subject) throws VerbsException {
    boolean wasInterrupted = false;
    try {
      while (!until(topic, subject, FOREVER)) {
        wasInterrupted |= Thread.interrupted();
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private static long left(long nanos, long start) {
    return nanos == 0 || nanos == FOREVER
        ? nanos
        : Math.max(0, nanos - (System.nanoTime() - start));
  }

  /**
   * Drives the worker at least once, and waits until the topic holds or the worker is closed.
   * Returns false after the time, or an interrupt.
   */
  boolean until(int topic, long subject, long nanos) throws VerbsException {
    if (nanos == 0 || !Threads.isVirtual()) {
      return takeSteps(topic, subject, nanos, true);
    }
    long start = System.nanoTime();
    return turns.take(() -> takeSteps(topic, subject, 0, false))
        || takeSteps(topic, subject, left(nanos, start), false);
  }

  private boolean takeSteps(int topic, long subject, long nanos, boolean canSleep)
      throws VerbsException {
    int step = Abi.STEP_SPIN;
    long follower = 0;
    long yields = 0;
    long interrupts = 0;
    long left = nanos;
    // Reading the clock would show in the latency, so a first step, which is short, goes without.
    boolean hasClock = nanos == FOREVER || driver.hasDue();
    long start = nanos != FOREVER && hasClock ? System.nanoTime() : 0;
    Slots.Slot token = null;
    // This may be a listener's wait for the request behind its own.
    driver.announce(true);
    try {
      while (true) {
        if (token == null && (step == Abi.STEP_FOLLOW || step == Abi.STEP_STAND_BY)) {
          // Now, as a failure to start that thread must not leave a follower behind.
          if (!canSleep) {
            thread.retain();
          }
          token = driver.slots.take(Thread.currentThread());
        }
        boolean holds;
        boolean hasFollowers;
        Exchange exchange = driver.borrow();
        try {
          Block header = exchange.header;
          header.putLong(Abi.HEADER_TOPIC, topic);
          header.putLong(Abi.HEADER_SUBJECT, subject);
          header.putLong(Abi.HEADER_STEP, step);
          header.putLong(Abi.HEADER_FOLLOWER, follower);
          header.putLong(Abi.HEADER_TOKEN, token == null ? 0 : token.index);
          header.putLong(Abi.HEADER_YIELDS, yields);
          header.putLong(Abi.HEADER_CAN_SLEEP, canSleep ? 1 : 0);
          header.putLong(Abi.HEADER_INTERRUPTS, interrupts);
          step = advance(step, left, exchange);
          if (step == Abi.FAILED) {
            return driver.isClosedOrThrow();
          }
          follower = header.getLong(Abi.HEADER_FOLLOWER);
          yields = header.getLong(Abi.HEADER_YIELDS);
          interrupts = header.getLong(Abi.HEADER_INTERRUPTS);
          holds = header.getLong(Abi.HEADER_HOLDS) != 0;
          hasFollowers = header.getLong(Abi.HEADER_HAS_FOLLOWERS) != 0;
          driver.handOn(exchange, parks(step) ? Abi.COLLECT_TOKENS : Abi.COLLECT_REPORTS);
        } finally {
          exchange.giveBack();
        }
        if (!hasClock && step != Abi.STEP_DONE) {
          hasClock = true;
          start = System.nanoTime();
        }
        if (!parks(step)) {
          driver.announce(hasFollowers);
        }
        if (step == Abi.STEP_DONE) {
          driver.forgetFinishedAtOnce();
          return holds;
        }
        if (parks(step)) {
          park(step == Abi.STEP_NAP ? Math.min(left, Abi.NAP_NANOS) : left);
        }
        left = Thread.currentThread().isInterrupted() ? 0 : left(nanos, start);
      }
    } finally {
      if (token != null) {
        token.free();
        if (!canSleep) {
          thread.release();
        }
      }
    }
  }

  private static boolean parks(int step) {
    return step == Abi.STEP_PARK || step == Abi.STEP_NAP;
  }

  private void park(long nanos) {
    if (nanos == FOREVER) {
      LockSupport.park(this);
    } else {
      LockSupport.parkNanos(this, nanos);
    }
  }

  private int advance(int step, long nanos, Exchange exchange) {
    if (step != Abi.STEP_SLEEP) {
      return FastTransfers.advance(driver.handle(), nanos, exchange.address());
    }
    try {
      hook.enter();
      return FastTransfers.advance(driver.handle(), nanos, exchange.address());
    } finally {
      hook.leave();
    }
  }
}
