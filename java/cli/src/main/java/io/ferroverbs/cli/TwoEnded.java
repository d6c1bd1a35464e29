package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Duration;
import picocli.CommandLine.Option;

/** A command with a server and a client, chosen by rping's flags. */
abstract class TwoEnded extends Subcommand {
  private static final String ONE_ROLE = "give either -s for the server or -c for the client";

  @Option(
      names = {"-s", "--server"},
      description = "Be the server.")
  private boolean server;

  @Option(
      names = {"-c", "--client"},
      description = "Be the client.")
  private boolean client;

  @Option(
      names = {"-a", "--address"},
      paramLabel = "HOST[:PORT]",
      description = "The server's address. Without one, a server listens on all of IPv4.")
  private Address address;

  @Option(
      names = {"-p", "--port"},
      paramLabel = "PORT",
      converter = Quantities.Count.class,
      description = "The server's port. With 0, a server picks one.")
  private Integer port;

  @Option(
      names = {"-I", "--source"},
      paramLabel = "HOST",
      description = "The client's own address.")
  private Address source;

  @Option(
      names = {"-P", "--persistent"},
      description = "Go on serving after the first client.")
  boolean persistent;

  @Option(
      names = "--timeout",
      paramLabel = "TIME",
      description = "How long the peer may be silent (default: 30s).")
  Duration timeout = Duration.ofSeconds(30);

  private final int defaultPort;

  private record Listening(String listening) implements Result {
    @Override
    public String text() {
      return "listening on " + listening;
    }
  }

  TwoEnded(int defaultPort) {
    this.defaultPort = defaultPort;
  }

  abstract void serve(InetSocketAddress own) throws IOException;

  /** The source may be null. */
  abstract void visit(InetSocketAddress source, InetSocketAddress server)
      throws IOException, InterruptedException;

  /** Runs if no option asks for a second end. */
  void runAlone() throws IOException, InterruptedException {
    requireUsage(false, ONE_ROLE);
  }

  @Override
  final boolean run() throws IOException, InterruptedException {
    if (!server && !client && !persistent && address == null && port == null && source == null) {
      runAlone();
      return true;
    }
    requireUsage(server != client, ONE_ROLE);
    requireUsage(server || address != null, "a client needs the server's address: -a HOST");
    requireUsage(client || source == null, "-I is for a client; a server's own address is -a");
    requireUsage(server || !persistent, "-P is for a server");
    Address place = address == null ? new Address("0.0.0.0", null) : address;
    if (port != null) {
      requireUsage(port <= Address.HIGHEST_PORT, "the port " + port + " is above 65535");
      requireUsage(
          place.port() == null || place.port().equals(port),
          "-a gives the port " + place.port() + ", but -p gives " + port);
    }
    InetSocketAddress resolved = place.resolve(port == null ? defaultPort : port);
    if (server) {
      serve(resolved);
    } else {
      visit(source == null ? null : source.resolve(0), resolved);
    }
    return true;
  }

  final <C extends Connection> RdmaServerEndpoint<C> listen(
      Connections<C> connections, InetSocketAddress own) throws IOException {
    RdmaServerEndpoint<C> listener = connections.listen(own);
    announce(listener.getConnectionId().getSourceAddress());
    return listener;
  }

  final void announce(SocketAddress own) {
    print(new Listening(Address.format(own)));
  }

  /** A persistent server outlasts any one client's failure. */
  final void reportOrThrow(IOException failure, boolean isClosed) throws IOException {
    if (!persistent || isClosed) {
      throw failure;
    }
    report(failure);
  }
}
