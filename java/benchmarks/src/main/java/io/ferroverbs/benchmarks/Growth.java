package io.ferroverbs.benchmarks;

import static io.ferroverbs.benchmarks.Contestant.java;

import java.util.List;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** How the embedded devices bear longer messages, more connections and too few cores. */
record Growth(Track track, Report report) {
  private static final List<String> DEVICES = List.of("shm0", "tcp0");
  private static final List<Integer> SIZES =
      IntStream.rangeClosed(1, 8).mapToObj(step -> 1 << 3 * step).toList();

  void sizes() throws Exception {
    Plot plot = new Plot();
    for (String device : DEVICES) {
      List<Contestant> times = bySize(device, "send-percentiles");
      List<Contestant> sends = bySize(device, "send-stream");
      List<Contestant> writes = bySize(device, "write-stream");
      track.race(times, sends, writes);

      for (String percentile : List.of("p50", "p99", "p99.9")) {
        report.heading(device + ": send from Java, one way, " + percentile, "us");
        for (int step = 0; step < SIZES.size(); step++) {
          Figure time = track.of(times.get(step), percentile).map(nanos -> nanos / 1e3);
          report.line(SIZES.get(step) + " B", time);
          plot.latency(device + " " + percentile, SIZES.get(step), time.median());
        }
      }
      bandwidth(device + " send", sends, plot);
      bandwidth(device + " write", writes, plot);
    }
    System.out.println("\nThe plot is at " + plot.draw());
  }

  private static List<Contestant> bySize(String device, String work) {
    return SIZES.stream().map(size -> java(device, work, size)).toList();
  }

  private void bandwidth(String name, List<Contestant> bySize, Plot plot) {
    report.heading(name + "s from Java, back to back", "GB/s");
    for (int step = 0; step < SIZES.size(); step++) {
      int size = SIZES.get(step);
      Figure speed = report.line(size + " B", track.of(bySize.get(step)).gigabytesPerSecond(size));
      plot.bandwidth(name, size, speed.median());
    }
  }

  void connections() throws Exception {
    List<Integer> counts = List.of(10, 100, 1000);
    for (String device : DEVICES) {
      Contestant one = java(device, "send-latency", 8);
      List<Contestant> idle = counts.stream().map(n -> java(device, "send-latency", 8, n)).toList();
      List<Contestant> busy = counts.stream().map(n -> java(device, "send-in-turn", 8, n)).toList();
      track.race(one, idle, busy);

      report.heading(device + ": 8 B send from Java, one way, by connections on the queue", "ns");
      double alone = report.line("1", track.of(one)).median();
      for (int step = 0; step < counts.size(); step++) {
        Figure time =
            report.line(counts.get(step) + ", all but one idle", track.of(idle.get(step)));
        report.atMost(time, 1.2, "one alone", alone);
        report.line(counts.get(step) + ", used in turn", track.of(busy.get(step)));
      }
    }
  }

  void idle() throws Exception {
    for (String device : DEVICES) {
      Contestant idle = java(device, "idle", 1 << 20, 1000);
      track.race(idle);

      report.heading(device + ": a JVM with 1,000 idle connections that have carried 1 MiB", "%");
      report.under(report.line("its use of a core", track.of(idle, "percent")), 1);
      report.heading(device + ": one of those connections", "KiB");
      report.under(report.line("resident", track.of(idle, "KiB")), 256);
    }
  }

  void crowding() throws Exception {
    for (String device : DEVICES) {
      Contestant pair = Contestant.rust(device, "send-latency", 8);
      List<Contestant> crowds = Stream.of(1, 2, 4, 8).map(pair::crowded).toList();
      track.race(crowds);

      report.heading(device + ": 8 B sends of all spinning ping-pong pairs on two cores", "M/s");
      for (Contestant crowd : crowds) {
        report.line(2 * crowd.pairs() + " processes", track.of(crowd).millionsPerSecond(1));
      }
    }
  }
}
