package io.ferroverbs.benchmarks;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;

/** Runs the parts whose names start with any of the arguments, or all of them. */
public final class Bench {
  private interface Part {
    void run() throws Exception;
  }

  private static final String ROUNDS = "--rounds=";

  private Bench() {}

  /** Exits with 1 if a target is missed, and with 2 for a wrong argument. */
  public static void main(String[] arguments) throws Exception {
    int rounds = 5;
    List<String> names = new ArrayList<>();
    for (String argument : arguments) {
      String word = argument.strip().toLowerCase(Locale.ROOT);
      if (word.matches(ROUNDS + "[1-9]\\d?")) {
        rounds = Integer.parseInt(word.substring(ROUNDS.length()));
      } else {
        names.add(word);
      }
    }
    Track track = new Track(rounds);
    Report report = new Report();
    Map<String, Part> parts = parts(track, report);
    for (String name : names) {
      if (parts.keySet().stream().noneMatch(part -> part.startsWith(name))) {
        System.err.println("bench: no part starts with " + name);
        System.err.println("usage: bench [" + ROUNDS + "N] [PART...], from " + parts.keySet());
        System.exit(2);
      }
    }
    System.out.println("The median of " + rounds + " samples, and their range");
    for (Map.Entry<String, Part> part : parts.entrySet()) {
      if (names.isEmpty() || names.stream().anyMatch(part.getKey()::startsWith)) {
        part.getValue().run();
      }
    }
    report.heading("A cache line's hand-over", "ns");
    report.line("while samples counted", track.handOver(true));
    report.line("while they did not", track.handOver(false));
    System.exit(report.finish() ? 0 : 1);
  }

  private static Map<String, Part> parts(Track track, Report report) {
    SharedMemory shm0 = new SharedMemory(track, report);
    Tcp tcp0 = new Tcp(track, report);
    Growth growth = new Growth(track, report);
    Map<String, Part> parts = new LinkedHashMap<>();
    parts.put("binding", new Binding(track, report)::cost);
    parts.put("shm0-latency", shm0::latency);
    parts.put("shm0-write", shm0::write);
    parts.put("shm0-sleeping", shm0::sleeping);
    parts.put("shm0-rate", shm0::rate);
    parts.put("shm0-bulk", shm0::bulk);
    parts.put("shm0-one-sided", shm0::oneSided);
    parts.put("shm0-single-pass", shm0::singlePass);
    parts.put("tcp0-latency", tcp0::latency);
    parts.put("tcp0-rate", tcp0::rate);
    parts.put("tcp0-bulk", tcp0::bulk);
    parts.put("transfer", shm0::transferLayer);
    parts.put("calls-shm0", OrdinaryJava.shm0(track, report)::calls);
    parts.put("calls-tcp0", OrdinaryJava.tcp0(track, report)::calls);
    parts.put("files-shm0", OrdinaryJava.shm0(track, report)::files);
    parts.put("files-tcp0", OrdinaryJava.tcp0(track, report)::files);
    Netty netty = new Netty(track, report);
    parts.put("netty-latency", netty::latency);
    parts.put("netty-crowd", netty::crowd);
    parts.put("netty-stream", netty::stream);
    parts.put("netty-grpc", netty::grpc);
    parts.put("netty-direct-grpc", netty::directGrpc);
    parts.put("netty-idle", netty::idle);
    Spark spark = new Spark(track, report);
    parts.put("spark-fetch", spark::fetch);
    parts.put("spark-job", spark::job);
    parts.put("growth-sizes", growth::sizes);
    parts.put("growth-connections", growth::connections);
    parts.put("growth-idle", growth::idle);
    parts.put("growth-crowding", growth::crowding);
    return parts;
  }
}
