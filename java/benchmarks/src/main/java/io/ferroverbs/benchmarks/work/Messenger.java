package io.ferroverbs.benchmarks.work;

import static io.ferroverbs.benchmarks.work.Side.STOP;

import org.HdrHistogram.Histogram;

/** Passes numbers to the peer and back. Its times are for one way. */
abstract class Messenger {
  private long last;

  abstract void send(long number) throws Exception;

  abstract long receive() throws Exception;

  final void pingPong(Side side) throws Exception {
    if (!serves(side)) {
      Pace.measure(2, () -> exchange(++last));
      exchange(STOP);
    }
  }

  /** As {@link #pingPong}, with percentiles, which include the time to read the clock. */
  final void timeEach(Side side) throws Exception {
    if (serves(side)) {
      return;
    }
    Histogram times = new Histogram(60_000_000_000L, 3);
    Pace.Step step =
        () -> {
          long start = System.nanoTime();
          exchange(++last);
          times.recordValue((System.nanoTime() - start) / 2);
        };
    Pace.measure(2, step, times::reset);
    exchange(STOP);
    System.out.println("p50=" + times.getValueAtPercentile(50));
    System.out.println("p99=" + times.getValueAtPercentile(99));
    System.out.println("p99.9=" + times.getValueAtPercentile(99.9));
  }

  private boolean serves(Side side) throws Exception {
    for (boolean more = side.isServer(); more; ) {
      more = echo();
    }
    return side.isServer();
  }

  final boolean echo() throws Exception {
    long number = receive();
    send(number);
    return number != STOP;
  }

  final void exchange(long number) throws Exception {
    send(number);
    Side.require(receive() == number, "a wrong number came back");
  }
}
