package io.ferroverbs.cli;

import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Says every few seconds how far a long run has come. */
final class Progress {
  private static final long INTERVAL = TimeUnit.SECONDS.toNanos(2);

  private final String subject;
  private final Consumer<String> sink;
  private final long start = System.nanoTime();
  private long due = start + INTERVAL;

  Progress(String subject, Consumer<String> sink) {
    this.subject = subject;
    this.sink = sink;
  }

  void update(long now, long operations) {
    if (now - due >= 0) {
      due = now + INTERVAL;
      long seconds = TimeUnit.NANOSECONDS.toSeconds(now - start);
      sink.accept(Subcommand.Result.format("%s: %,d after %d s", subject, operations, seconds));
    }
  }
}
