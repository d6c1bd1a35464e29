package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
    name = "ping",
    description = {
      "Checks a connection with sends, reads and writes.",
      "The peer may be rdma-core's rping. The default port is " + Ping.PORT + "."
    },
    footer = {"", "  ferroverbs ping -s", "  ferroverbs ping -c -a node1 -C 10 -vV"})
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

  private record Summary(String peer, String device, long pings, boolean validated)
      implements Result {
    @Override
    public String text() {
      return Result.format(
          "%,d pings with %s on %s%s", pings, peer, device, validated ? ", validated" : "");
    }
  }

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
    try (Connections<PingConnection> connections =
        new Connections<>(namedDevice(), timeout, PingConnection::new)) {
      PingConnection connection = connections.connect(source, server);
      Progress progress = new Progress("pings", this::remark);
      for (long round = 0; count == null || round < count; round++) {
        show(connection.ping(round, size, validate));
        progress.update(System.nanoTime(), round + 1);
      }
      connection.disconnect();
      print(new Summary(connection.peer(), connection.device(), count, validate));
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
      print(new Summary(connection.peer(), connection.device(), rounds, false));
    }
  }

  private void show(String data) {
    if (verbose) {
      print(new Data(data));
    }
  }
}
