package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.time.Duration;

/**
 * A worker, and the thread that drives it. However that ends, the worker is closed. What is thrown
 * unchecked, such as a lack of heap, reaches Spark's handler, which has the executor replaced.
 */
abstract class EventLoop implements AutoCloseable {
  private static final Duration TICK = Duration.ofSeconds(1);
  private static final Duration LAST_WORDS = Duration.ofSeconds(2);

  final Worker worker;

  private final Thread thread;
  private volatile boolean isStopping;

  EventLoop(String name, Worker worker) {
    this.worker = worker;
    thread = Daemons.create(name, this::run);
  }

  /** Takes all that there is, so that the next wait misses nothing. */
  abstract void turn() throws IOException;

  /** Runs about once a second. */
  abstract void sweep(long now);

  /** Runs once the worker is closed. */
  abstract void finish(Throwable cause);

  final void start() {
    thread.start();
  }

  private void run() {
    Throwable cause = new IOException("the executor is stopping");
    try {
      for (long swept = System.nanoTime(); !isStopping; ) {
        worker.awaitProgress(TICK);
        turn();
        long now = System.nanoTime();
        if (now - swept >= TICK.toNanos()) {
          sweep(swept = now);
        }
      }
    } catch (IOException failure) {
      LOG.error("{} has failed", thread.getName(), failure);
      cause = failure;
    } finally {
      closeWorker();
      finish(cause);
    }
  }

  private void closeWorker() {
    try {
      worker.close(LAST_WORDS);
    } catch (IOException lost) {
      LOG.debug("a fetch was under way at the close", lost);
    }
  }

  @Override
  public final void close() {
    isStopping = true;
    worker.wakeUp();
    try {
      thread.join(2 * LAST_WORDS.toMillis());
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
    }
    // The thread may never have started.
    closeWorker();
  }
}
