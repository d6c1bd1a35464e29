package io.ferroverbs.benchmarks;

import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** The Spark plugin beside stock Spark, on two executors of one core each. None is pinned. */
record Spark(Track track, Report report) {
  private static final Path SCRATCH = Path.of(System.getProperty("java.io.tmpdir"));

  private List<Contestant> race(String job, Path files) throws Exception {
    List<Contestant> all =
        Stream.of("", "shm0", "tcp0").map(it -> Contestant.spark(it, job, files)).toList();
    track.race(all);
    return all;
  }

  /** Prints a figure of each, and holds that of {@code shm0} to so many times stock Spark's. */
  private void compare(List<Contestant> all, String figure, double target) {
    Figure stock = report.line("stock Spark", track.of(all.get(0), figure));
    Figure ours = report.line("shm0", track.of(all.get(1), figure));
    report.line("tcp0", track.of(all.get(2), figure));
    report.atMost(ours, target, "stock Spark, on shm0", stock.median());
  }

  void fetch() throws Exception {
    List<Contestant> all = race("FetchAlone", SCRATCH);
    for (int kib : List.of(4096, 256, 8)) {
      report.heading("Spark: CPU time to fetch blocks of " + kib + " KiB, on both sides", "s/GB");
      compare(all, "cpu." + kib, 0.5);
    }
  }

  void job() throws Exception {
    // Writing so much to a disk would swamp any difference.
    List<Contestant> all = race("ShuffleHeavy", SCRATCH.resolve("tmpfs"));
    report.heading("Spark: a job that is mostly a shuffle", "s");
    compare(all, "seconds", 1);
  }
}
