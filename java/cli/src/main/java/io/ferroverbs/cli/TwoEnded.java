package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.cm.ConnectionEventException;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.net.Inet4Address;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Duration;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;

/** A command with a server and a client, chosen by rping's flags or by naming a host. */
abstract class TwoEnded extends Subcommand {
  static final String ROLES =
      "give either -s to be the server, or the server's address to be its client";

  @Parameters(
      arity = "0..1",
      paramLabel = "HOST[:PORT]",
      description = "The server's address. It makes this end the client, unless -s is given.")
  private Address operand;

  @Option(
      names = {"-s", "--server"},
      description = "Be the server.")
  private boolean server;

  @Option(
      names = {"-c", "--client"},
      description = "Be the client.")
  boolean client;

  @Option(
      names = {"-a", "--address"},
      paramLabel = "HOST[:PORT]",
      description = "The server's address too. A server with none listens on all of its own.")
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
      names = {"-B", "--bind"},
      paramLabel = "HOST",
      description = "This end's own address: -a for a server, and -I for a client.")
  private Address bound;

  @Option(names = "-4", description = "Take a host's IPv4 address.")
  private boolean four;

  @Option(names = "-6", description = "Take a host's IPv6 address.")
  private boolean six;

  @Option(
      names = {"-P", "--persistent"},
      description = "Go on serving after the first client.")
  boolean persistent;

  @Option(
      names = {"-W", "--timeout"},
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

  /** Runs if no argument names a role or the other end. */
  void runAlone() throws IOException, InterruptedException {
    requireUsage(false, ROLES);
  }

  @Override
  final boolean run() throws IOException, InterruptedException {
    Address remote = either(operand, address, "the server's address is given twice");
    requireUsage(!(server && client), ROLES);
    requireUsage(!(four && six), "give either -4 or -6");
    if (server) {
      serveAt(either(remote, bound, "-B gives another address than -a"));
    } else if (remote != null) {
      requireUsage(!persistent, "-P is for a server");
      Address own = either(source, bound, "-B gives another address than -I");
      visitOrAdvise(own == null ? null : own.resolve(0, family()), resolve(remote));
    } else {
      requireUsage(!client, "a client needs the server's address, as in -c node1");
      runAlone();
    }
    return true;
  }

  /** Tells whether an option is given that only a server or a client takes. */
  final boolean hasEndOptions() {
    return persistent || port != null || source != null || bound != null;
  }

  /** Serves at the address of -B, or else at all. */
  final void serveByDefault() throws IOException {
    serveAt(bound);
  }

  private void serveAt(Address own) throws IOException {
    requireUsage(source == null, "-I is for a client; a server's own address is -a");
    serve(resolve(own == null ? new Address(six ? "::" : "0.0.0.0", null) : own));
  }

  private void visitOrAdvise(InetSocketAddress own, InetSocketAddress remote)
      throws IOException, InterruptedException {
    try {
      visit(own, remote);
    } catch (ConnectionEventException refusal) {
      String advice = ". The other end must run `" + commandName() + " -s`";
      throw new IOException(refusal.getMessage() + advice, refusal);
    }
  }

  private Address either(Address one, Address other, String ifBoth) {
    requireUsage(one == null || other == null || one.equals(other), ifBoth);
    return one == null ? other : one;
  }

  private InetSocketAddress resolve(Address place) throws IOException {
    if (port != null) {
      requireUsage(port <= Address.HIGHEST_PORT, "the port " + port + " is above 65535");
      requireUsage(
          place.port() == null || place.port().equals(port),
          "the address gives the port " + place.port() + ", but -p gives " + port);
    }
    return place.resolve(port == null ? defaultPort : port, family());
  }

  private Class<? extends InetAddress> family() {
    if (four) {
      return Inet4Address.class;
    }
    return six ? Inet6Address.class : InetAddress.class;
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
