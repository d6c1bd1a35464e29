package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.function.LongToDoubleFunction;
import org.HdrHistogram.Histogram;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
    name = "perf",
    description = {
      "Measures latency and bandwidth between two hosts.",
      "With no host it is the server. The client chooses what. The default port is "
          + Perf.PORT
          + "."
    },
    footer = {"", "  ferroverbs perf -s", "  ferroverbs perf node1 -o write -m bw -S 4k,1m -t 10s"})
final class Perf extends TwoEnded {
  static final int PORT = 7471;
  private static final int LATENCY_SIZE = 8;
  private static final int BANDWIDTH_SIZE = 1 << 20;

  @Option(
      names = {"-o", "--operation"},
      paramLabel = "NAME",
      split = ",",
      description = "Any of ${COMPLETION-CANDIDATES} (default: all).")
  private List<Trial.Operation> operations = List.of(Trial.Operation.values());

  @Option(
      names = {"-m", "--metric"},
      paramLabel = "NAME",
      split = ",",
      description = "Any of ${COMPLETION-CANDIDATES}, or lat, bw (default: both).")
  private List<Trial.Metric> metrics = List.of(Trial.Metric.values());

  @Option(
      names = {"-S", "-l", "--size", "--length"},
      paramLabel = "SIZE",
      split = ",",
      converter = Quantities.Size.class,
      description = "The bytes in a request (default: 8 for latency, 1MiB for bandwidth).")
  private List<Integer> sizes;

  @Option(
      names = {"-t", "-D", "--time", "--duration"},
      paramLabel = "TIME",
      description = "How long each measurement takes, after its warm-up (default: 1s).")
  private Duration time = Duration.ofSeconds(1);

  @Option(
      names = {"--depth", "--tx-depth"},
      paramLabel = "N",
      converter = Quantities.Count.class,
      description = "The requests in flight for bandwidth, from 2 to 256 (default: 64).")
  private int depth = 64;

  /** Flags of iperf and perftest that ask for what is done anyway. */
  @Option(
      names = {"-1", "--one-off", "-F", "--CPU-freq", "--report_gbits"},
      hidden = true)
  private boolean[] usual;

  private record Microseconds(
      double min, double p50, double p90, double p99, double p999, double max) {
    /** A send or a write is answered in kind, so half of a round is one way. */
    static Microseconds of(Histogram rounds, boolean halve) {
      LongToDoubleFunction scale = nanos -> nanos / (halve ? 2000.0 : 1000.0);
      return new Microseconds(
          scale.applyAsDouble(rounds.getMinValue()),
          scale.applyAsDouble(rounds.getValueAtPercentile(50)),
          scale.applyAsDouble(rounds.getValueAtPercentile(90)),
          scale.applyAsDouble(rounds.getValueAtPercentile(99)),
          scale.applyAsDouble(rounds.getValueAtPercentile(99.9)),
          scale.applyAsDouble(rounds.getMaxValue()));
    }
  }

  /** It has either the latencies or the bytes per second. */
  private record Row(
      String device,
      String operation,
      String metric,
      int size,
      long operations,
      double seconds,
      Microseconds microseconds,
      Double bytesPerSecond)
      implements Result {
    static Row of(String device, Trial trial, PerfClient.Measurement measured) {
      boolean latency = trial.metric() == Trial.Metric.LATENCY;
      double seconds = measured.nanos() / 1e9;
      return new Row(
          device,
          trial.operation().toString(),
          trial.metric().toString(),
          trial.size(),
          measured.operations(),
          seconds,
          latency ? Microseconds.of(measured.rounds(), trial.isPingPong()) : null,
          latency ? null : measured.operations() / seconds * trial.size());
    }

    @Override
    public String text() {
      String head =
          Result.format("%s %-5s %-9s %8s  ", device, operation, metric, Quantities.bytes(size));
      Microseconds it = microseconds;
      return it == null
          ? head
              + Result.format(
                  "%.3f GB/s, %.2f Gbit/s, %,.0f a second",
                  bytesPerSecond / 1e9, bytesPerSecond * 8 / 1e9, operations / seconds)
          : head
              + Result.format(
                  "us: min %.2f  p50 %.2f  p90 %.2f  p99 %.2f  p99.9 %.2f  max %.2f",
                  it.min, it.p50, it.p90, it.p99, it.p999, it.max);
    }
  }

  private record Served(String peer, String device, String served) implements Result {
    @Override
    public String text() {
      return "served " + peer + " on " + device + ": " + served;
    }
  }

  Perf() {
    super(PORT);
  }

  /** As in perftest. */
  @Override
  void runAlone() throws IOException {
    serveByDefault();
  }

  @Override
  void visit(InetSocketAddress source, InetSocketAddress server)
      throws IOException, InterruptedException {
    for (Trial trial : trials()) {
      try (Connections<PerfClient> connections =
          new Connections<>(
              namedDevice(), timeout, (group, id) -> new PerfClient(group, id, trial))) {
        PerfClient connection = connections.connect(source, server);
        print(
            Row.of(
                connection.device(),
                trial,
                connection.measure(new Progress(trial.toString(), this::remark))));
      }
    }
  }

  private List<Trial> trials() {
    List<Trial> trials = new ArrayList<>();
    try {
      for (Trial.Metric metric : metrics) {
        int usual = metric == Trial.Metric.LATENCY ? LATENCY_SIZE : BANDWIDTH_SIZE;
        for (Trial.Operation operation : operations) {
          for (int size : sizes == null ? List.of(usual) : sizes) {
            trials.add(new Trial(operation, metric, size, depth, time, false));
          }
        }
      }
    } catch (IllegalArgumentException outOfRange) {
      requireUsage(false, outOfRange.getMessage());
    }
    requireUsage(!trials.isEmpty(), "a list of operations, metrics or sizes is empty");
    trials.add(trials.remove(trials.size() - 1).asLast());
    return trials;
  }

  @Override
  void serve(InetSocketAddress own) throws IOException {
    try (Connections<PerfServer> connections =
        new Connections<>(namedDevice(), timeout, PerfServer::new)) {
      RdmaServerEndpoint<PerfServer> listener = listen(connections, own);
      do {
        try {
          serveRun(listener);
        } catch (IOException failure) {
          reportOrThrow(failure, listener.isClosed());
        }
      } while (persistent);
    }
  }

  /** Serves one client's trials, one at a time so that none disturbs another. */
  private void serveRun(RdmaServerEndpoint<PerfServer> listener) throws IOException {
    for (int wait = -1; ; wait = (int) timeout.toMillis()) {
      try (PerfServer connection = listener.accept(wait)) {
        if (connection == null) {
          throw new IOException("the client did not come back for its next measurement");
        }
        connection.serve();
        print(new Served(connection.peer(), connection.device(), connection.trial.toString()));
        if (connection.trial.isLast()) {
          return;
        }
      }
    }
  }
}
