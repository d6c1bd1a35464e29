package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.EOFException;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.DoubleSummaryStatistics;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
    name = "ping",
    description = {
      "Checks a connection with sends, reads and writes, and times each round.",
      "The peer may be rdma-core's rping. The default port is " + Ping.PORT + "."
    },
    footer = {
      "",
      "  ferroverbs ping -s",
      "  ferroverbs ping node1",
      "  ferroverbs ping -c -a node1 -C 10 -vV"
    })
final class Ping extends TwoEnded {
  static final int PORT = 7174;

  @Option(
      names = {"-C", "--count"},
      paramLabel = "N",
      converter = Quantities.Count.class,
      description = "How many pings the client sends (default: no limit).")
  private Integer count;

  @Option(
      names = {"-S", "--size"},
      paramLabel = "SIZE",
      converter = Quantities.Size.class,
      description = "The bytes in each ping, from 23 to 65535 (default: 64).")
  private int size = 64;

  @Option(
      names = {"-i", "--interval"},
      paramLabel = "TIME",
      converter = Quantities.Pause.class,
      description = "The pause between pings (default: 1s, or with -c none, as in rping).")
  private Duration interval;

  @Option(
      names = {"-f", "--flood"},
      description = "Make no pause.")
  private boolean flood;

  @Option(
      names = {"-w", "--deadline"},
      paramLabel = "TIME",
      description = "Stop after this time.")
  private Duration deadline;

  @Option(
      names = {"-q", "--quiet"},
      description = "Print only the summary.")
  private boolean quiet;

  /** Addresses are always shown as numbers. */
  @Option(names = "-n", hidden = true)
  private boolean numeric;

  @Option(
      names = {"-v", "--verbose"},
      description = "Show each ping's data.")
  private boolean verbose;

  @Option(
      names = {"-V", "--validate"},
      description = "Have the client check that the data comes back unchanged.")
  private boolean validate;

  private record Data(String data) implements Result {
    @Override
    public String text() {
      return "ping data: " + data;
    }
  }

  private record Reply(String peer, String device, int size, long sequence, double microseconds)
      implements Result {
    @Override
    public String text() {
      return Result.format(
          "%d bytes from %s on %s: seq=%d time=%.1f us",
          size, peer, device, sequence, microseconds);
    }
  }

  private record Microseconds(double min, double mean, double max) {}

  /** Only a client that has finished a round has times. */
  private record Summary(
      String peer, String device, long pings, boolean validated, Microseconds microseconds)
      implements Result {
    @Override
    public String text() {
      String head =
          Result.format(
              "%,d %s with %s on %s%s",
              pings, pings == 1 ? "ping" : "pings", peer, device, validated ? ", validated" : "");
      Microseconds it = microseconds;
      return it == null
          ? head
          : head
              + Result.format(
                  ": round trip min/avg/max = %.1f/%.1f/%.1f us", it.min, it.mean, it.max);
    }
  }

  /** Guards itself, since Ctrl-C may read it from another thread. */
  private final DoubleSummaryStatistics times = new DoubleSummaryStatistics();

  Ping() {
    super(PORT);
  }

  @Override
  void visit(InetSocketAddress source, InetSocketAddress server)
      throws IOException, InterruptedException {
    requireUsage(
        size >= PingConnection.LEAST_SIZE && size <= PingConnection.MOST_SIZE,
        "the size " + size + " is outside rping's range of 23 to 65535 bytes");
    requireUsage(count == null || count > 0, "the count is 0; leave -C out for no limit");
    requireUsage(
        interval == null || interval.compareTo(timeout) < 0,
        "a server gives up on a client that pauses so long. Give both ends a longer --timeout");
    try (Connections<PingConnection> connections =
        new Connections<>(namedDevice(), timeout, PingConnection::new)) {
      PingConnection connection = connections.connect(source, server);
      String peer = connection.peer();
      String device = connection.device();
      try (Interruption interruption = new Interruption(() -> summarise(peer, device))) {
        playRounds(connection, interruption);
        connection.disconnect();
      } catch (EOFException ended) {
        String advice = times.getCount() == 0 ? ". Is it `ping -s` or `rping -s`?" : "";
        throw new IOException(ended.getMessage() + advice, ended);
      }
    }
  }

  private Duration pause() {
    if (interval != null) {
      return interval;
    }
    return client || flood ? Duration.ZERO : Duration.ofSeconds(1);
  }

  private void playRounds(PingConnection connection, Interruption interruption)
      throws IOException, InterruptedException {
    Progress progress = new Progress("pings", this::remark);
    long start = System.nanoTime();
    boolean goesOn = true;
    for (long round = 0; goesOn; round++) {
      PingConnection.Echo echo = connection.ping(round, size, validate);
      double microseconds = echo.nanos() / 1e3;
      synchronized (times) {
        times.accept(microseconds);
      }
      show(echo.text());
      if (!quiet && pause().isZero()) {
        progress.update(System.nanoTime(), round + 1);
      } else if (!quiet) {
        print(new Reply(connection.peer(), connection.device(), size, round, microseconds));
      }
      boolean isLast = count != null && round + 1 == count;
      boolean isLate =
          deadline != null && pause().plusNanos(System.nanoTime() - start).compareTo(deadline) >= 0;
      goesOn = !isLast && !isLate && interruption.pause(pause());
    }
  }

  private void summarise(String peer, String device) {
    synchronized (times) {
      long pings = times.getCount();
      Microseconds spread =
          pings == 0 ? null : new Microseconds(times.getMin(), times.getAverage(), times.getMax());
      print(new Summary(peer, device, pings, validate && pings > 0, spread));
    }
  }

  @Override
  void serve(InetSocketAddress own) throws IOException {
    try (Connections<PingConnection> connections =
        new Connections<>(namedDevice(), timeout, PingConnection::new)) {
      RdmaServerEndpoint<PingConnection> listener = listen(connections, own);
      while (persistent) {
        try {
          PingConnection connection = listener.accept();
          new Thread(() -> answerOrReport(connection, listener)).start();
        } catch (IOException failure) {
          reportOrThrow(failure, listener.isClosed());
        }
      }
      PingConnection only = listener.accept();
      listener.close();
      answer(only);
    }
  }

  private void answerOrReport(PingConnection connection, RdmaServerEndpoint<?> listener) {
    try {
      try {
        answer(connection);
      } catch (UncheckedIOException noOutput) {
        report(noOutput);
        listener.close();
      }
    } catch (IOException failure) {
      report(failure);
    }
  }

  private void answer(PingConnection connection) throws IOException {
    try (connection) {
      long rounds = connection.serve(this::show);
      print(new Summary(connection.peer(), connection.device(), rounds, false, null));
    }
  }

  private void show(String data) {
    if (verbose) {
      print(new Data(data));
    }
  }
}
