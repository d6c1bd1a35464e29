package io.ferroverbs.benchmarks.work;

/** Repeats a step: first until it is compiled, and then against the clock. */
final class Pace {
  interface Step {
    void run() throws Exception;
  }

  private static final long WARM_UP_NANOS = 1_000_000_000;
  private static final long MEASURE_NANOS = 400_000_000;

  private Pace() {}

  /** Prints the mean time of one of the step's operations. */
  static void measure(int operations, Step step) throws Exception {
    measure(operations, step, () -> {});
  }

  static void measure(int operations, Step step, Step whenWarm) throws Exception {
    System.out.println("warming up");
    double warm = repeat(step, 1, WARM_UP_NANOS);
    whenWarm.run();
    // Reading the clock must not show beside a short step.
    int batch = (int) Math.max(1, 50_000 / warm);
    System.out.println("ns=" + repeat(step, batch, MEASURE_NANOS) / operations);
  }

  private static double repeat(Step step, int batch, long nanos) throws Exception {
    long start = System.nanoTime();
    for (long steps = batch; ; steps += batch) {
      runBatch(step, batch);
      long spent = System.nanoTime() - start;
      if (spent >= nanos) {
        return (double) spent / steps;
      }
    }
  }

  private static void runBatch(Step step, int batch) throws Exception {
    for (int done = 0; done < batch; done++) {
      step.run();
    }
  }
}
