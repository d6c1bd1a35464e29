package io.ferroverbs.benchmarks;

import java.util.List;
import java.util.function.UnaryOperator;

/**
 * The Netty transport beside Netty's epoll transport. The JVMs are not pinned, and each has one
 * event loop.
 */
record Netty(Track track, Report report) {
  private static final List<String> TRANSPORTS = List.of("tcp", "unix", "shm0", "tcp0");
  private static final int WRITE = 64 << 10;

  private record Figures(double tcp, double unix, Figure shm0, Figure tcp0) {}

  private static Contestant contestant(String transport, String work, int size, int count) {
    return Contestant.newJava(transport.endsWith("0") ? transport : "", work, size, count)
        .with("TRANSPORT=" + transport)
        .crowded(1);
  }

  private Figures race(String heading, String unit, Work work, UnaryOperator<Figure> convert)
      throws Exception {
    List<Contestant> all =
        TRANSPORTS.stream().map(it -> contestant(it, work.name, work.size, work.count)).toList();
    track.race(all);
    report.heading("Netty: " + heading, unit);
    List<Figure> found = all.stream().map(track::of).map(convert).toList();
    return new Figures(
        report.line("epoll, TCP", found.get(0)).median(),
        report.line("epoll, Unix socket", found.get(1)).median(),
        report.line("shm0", found.get(2)),
        report.line("tcp0", found.get(3)));
  }

  private record Work(String name, int size, int count) {}

  void latency() throws Exception {
    Figures it =
        race(
            "64 B round trip",
            "us",
            new Work("netty-latency", 64, 1),
            time -> time.map(ns -> ns / 1e3));
    report.atMost(it.shm0, 0.33, "the Unix socket, on shm0", it.unix);
    report.atMost(it.tcp0, 1.2, "TCP, on tcp0", it.tcp);
  }

  void stream() throws Exception {
    Work work = new Work("netty-stream", WRITE, 1);
    Figures it =
        race("streaming 64 KiB writes", "GB/s", work, time -> time.gigabytesPerSecond(WRITE));
    report.atLeast(it.shm0, 2, "the better socket, on shm0", Math.max(it.tcp, it.unix));
    report.atLeast(it.tcp0, 0.8, "TCP, on tcp0", it.tcp);
  }

  void grpc() throws Exception {
    for (String work : List.of("grpc-calls", "grpc-direct-calls")) {
      for (int inFlight : List.of(1, 64)) {
        String executors = work.contains("direct") ? "direct" : "default";
        String heading =
            "gRPC unary calls of 64 B, " + inFlight + " in flight, " + executors + " executors";
        Figures it =
            race(
                heading, "k/s", new Work(work, 64, inFlight), time -> time.millionsPerSecond(1000));
        report.atLeast(it.shm0, 1.3, "TCP, on shm0", it.tcp);
        report.atLeast(it.tcp0, 0.9, "TCP, on tcp0", it.tcp);
      }
    }
  }

  void idle() throws Exception {
    for (String transport : List.of("shm0", "tcp0")) {
      Contestant idle = contestant(transport, "netty-idle", 1 << 20, 1000);
      track.race(idle);
      report.heading(
          "Netty on " + transport + ": 1,000 idle connections that have carried 1 MiB each way",
          "%");
      report.under(report.line("the JVM's use of a core", track.of(idle, "percent")), 1);
      report.heading("Netty on " + transport + ": one of those connections", "KiB");
      report.under(report.line("resident", track.of(idle, "KiB")), 128);
    }
  }
}
