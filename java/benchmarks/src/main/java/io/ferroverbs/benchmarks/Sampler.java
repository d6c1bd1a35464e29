package io.ferroverbs.benchmarks;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** Runs a contestant's processes, each on a core of its own, and reads their figures. */
final class Sampler implements AutoCloseable {
  private static final int PATIENCE_SECONDS = 300;
  static final List<String> CORES = twoCores();

  private static int nextPort = 10_000;

  private final List<Process> started = new ArrayList<>();

  private Sampler() {}

  /** The first two that this process may use. */
  private static List<String> twoCores() {
    try {
      String status = Files.readString(Path.of("/proc/self/status"));
      return Stream.of(status.replaceAll("(?s).*Cpus_allowed_list:\\s*(\\S+).*", "$1").split(","))
          .map(range -> Stream.of(range.split("-")).mapToInt(Integer::parseInt).summaryStatistics())
          .flatMap(range -> IntStream.rangeClosed(range.getMin(), range.getMax()).boxed())
          .limit(2)
          .map(String::valueOf)
          .toList();
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  /**
   * The ballast rests from the client's first line until its first figure. With several pairs,
   * {@code ns} is the time for each operation of them all together.
   */
  static Map<String, Double> take(Contestant contestant, Ballast ballast)
      throws IOException, InterruptedException {
    boolean pinned = contestant.pairs() == 0;
    String both = String.join(",", CORES);
    int firstPort = nextPort;
    nextPort += Math.max(1, contestant.pairs());
    try (Sampler sampler = new Sampler()) {
      for (int port = firstPort; port < nextPort && !contestant.server().isEmpty(); port++) {
        sampler
            .start(contestant.server(), pinned ? CORES.get(0) : both, port)
            .inputReader()
            .readLine();
      }
      List<Process> clients = new ArrayList<>();
      for (int port = firstPort; port < nextPort; port++) {
        clients.add(sampler.start(contestant.client(), pinned ? CORES.get(1) : both, port));
      }
      Map<String, Double> figures = new HashMap<>();
      for (Process client : clients) {
        for (String line; (line = client.inputReader().readLine()) != null; ) {
          read(line, figures);
          if (figures.isEmpty()) {
            ballast.close();
          } else if (pinned) {
            ballast.start();
          }
        }
      }
      for (Process process : sampler.started) {
        process.getOutputStream().close();
        if (process.waitFor() != 0 || figures.isEmpty()) {
          throw new IOException("this has failed: " + String.join(" ", contestant.client()));
        }
      }
      return figures;
    }
  }

  private static void read(String line, Map<String, Double> figures) {
    String[] parts = line.strip().split("[=,]");
    if (line.matches("[\\w.]+=[-\\d.E]+")) {
      figures.merge(parts[0], Double.valueOf(parts[1]), (one, other) -> 1 / (1 / one + 1 / other));
    } else if (line.matches("[\\d.,]+")) {
      // The last column of ucx_perftest is its overall rate.
      figures.put("ns", 1e9 / Double.parseDouble(parts[parts.length - 1]));
    }
  }

  private Process start(List<String> words, String cores, int port) throws IOException {
    List<String> command = new ArrayList<>(List.of("taskset", "-c", cores, "env"));
    words.forEach(word -> command.add(word.equals(Contestant.PORT) ? "" + port : word));
    Process process =
        new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
    started.add(process);
    CompletableFuture.delayedExecutor(PATIENCE_SECONDS, TimeUnit.SECONDS)
        .execute(process::destroyForcibly);
    return process;
  }

  @Override
  public void close() {
    started.forEach(Process::destroyForcibly);
  }
}
