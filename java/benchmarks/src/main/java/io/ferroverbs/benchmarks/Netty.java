package io.ferroverbs.benchmarks;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/**
 * The Netty transport beside Netty's epoll transport. The JVMs are not pinned, and each has one
 * event loop.
 */
record Netty(Track track, Report report) {
  private static final int WRITE = 64 << 10;
  private static final List<String> ALL = List.of("tcp", "unix", "shm0", "tcp0");

  private record Work(String name, int size, int count) {
    Contestant over(String transport) {
      String device = transport.endsWith("0") ? transport : "";
      return Contestant.newJava(device, name, size, count)
          .with("TRANSPORT=" + transport)
          .crowded(1);
    }
  }

  /** Prints and returns each transport's figure. */
  private Map<String, Figure> race(
      Work work, List<String> transports, UnaryOperator<Figure> convert) throws Exception {
    track.race(transports.stream().map(work::over).toList());
    Map<String, Figure> figures = new HashMap<>();
    for (String transport : transports) {
      String name =
          Map.of("tcp", "epoll, TCP", "unix", "epoll, Unix socket")
              .getOrDefault(transport, transport);
      figures.put(transport, report.line(name, convert.apply(track.of(work.over(transport)))));
    }
    return figures;
  }

  void latency() throws Exception {
    report.heading("Netty: 64 B round trip", "us");
    Map<String, Figure> it =
        race(new Work("netty-latency", 64, 1), ALL, time -> time.map(ns -> ns / 1e3));
    report.atMost(it.get("shm0"), 0.33, "the Unix socket, on shm0", it.get("unix").median());
    report.atMost(it.get("tcp0"), 1.2, "TCP, on tcp0", it.get("tcp").median());
  }

  void crowd() throws Exception {
    report.heading("Netty: 64 B round trips on 1,000 connections at once", "k/s");
    race(new Work("netty-latency", 64, 1000), ALL, time -> time.millionsPerSecond(1000));
  }

  void stream() throws Exception {
    report.heading("Netty: streaming 64 KiB writes", "GB/s");
    Map<String, Figure> it =
        race(new Work("netty-stream", WRITE, 1), ALL, time -> time.gigabytesPerSecond(WRITE));
    double tcp = it.get("tcp").median();
    report.atLeast(
        it.get("shm0"), 2, "the better socket, on shm0", Math.max(tcp, it.get("unix").median()));
    report.atLeast(it.get("tcp0"), 0.8, "TCP, on tcp0", tcp);
  }

  void grpc() throws Exception {
    grpc("grpc-calls", "default");
  }

  void directGrpc() throws Exception {
    grpc("grpc-direct-calls", "direct");
  }

  private void grpc(String work, String executors) throws Exception {
    for (int inFlight : List.of(1, 64)) {
      report.heading(
          "gRPC: unary calls of 64 B, " + inFlight + " in flight, " + executors + " executors",
          "k/s");
      Map<String, Figure> it =
          race(
              new Work(work, 64, inFlight),
              List.of("tcp", "shm0", "tcp0"),
              time -> time.millionsPerSecond(1000));
      report.atLeast(it.get("shm0"), 1.3, "TCP, on shm0", it.get("tcp").median());
      report.atLeast(it.get("tcp0"), 0.9, "TCP, on tcp0", it.get("tcp").median());
    }
  }

  void idle() throws Exception {
    for (String transport : List.of("shm0", "tcp0")) {
      Contestant idle = new Work("netty-idle", 1 << 20, 1000).over(transport);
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
