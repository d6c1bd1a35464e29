package io.ferroverbs.cli;

import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;

/** Lets a loop end in good order on Ctrl-C, and runs its last words once, however it ends. */
final class Interruption implements AutoCloseable {
  /** How long Ctrl-C waits for a loop whose peer is silent. */
  private static final long GRACE_SECONDS = 1;

  private final CountDownLatch asked = new CountDownLatch(1);
  private final CountDownLatch closed = new CountDownLatch(1);
  private final AtomicBoolean hasSpoken = new AtomicBoolean();
  private final Thread hook = new Thread(this::stopLoop);
  private final Runnable lastWords;

  Interruption(Runnable lastWords) {
    this.lastWords = lastWords;
    Runtime.getRuntime().addShutdownHook(hook);
  }

  /** Waits, and tells whether the loop should go on. */
  boolean pause(Duration time) throws InterruptedException {
    return !asked.await(time.toNanos(), TimeUnit.NANOSECONDS);
  }

  private void stopLoop() {
    asked.countDown();
    try {
      closed.await(GRACE_SECONDS, TimeUnit.SECONDS);
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
    }
    speak();
  }

  private void speak() {
    if (!hasSpoken.getAndSet(true)) {
      lastWords.run();
    }
  }

  @Override
  public void close() {
    try {
      speak();
    } finally {
      closed.countDown();
    }
    try {
      Runtime.getRuntime().removeShutdownHook(hook);
    } catch (IllegalStateException exiting) {
      // The hook is running, and has nothing left to do.
    }
  }
}
