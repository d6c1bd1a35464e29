package io.ferroverbs.examples;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;

import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.FileInputStream;
import java.io.IOException;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.concurrent.TimeUnit;

/** Starts a server in a second JVM, moves a file with each opcode, and prints what it measured. */
public final class Demo {
  private static final String USAGE =
      """
      usage: demo [--address IP] [FILE]         both ends on this host, at one of its addresses
             demo --serve HOST:PORT             one end, which serves one client
             demo --connect HOST:PORT [FILE]    the other end
      The address picks the device, unless FERROVERBS_DEVICE names one, such as tcp0.\
      """;
  private static final long PING_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final int MOST_PINGS = 2_000_000;
  private static final List<SendWorkRequest.Opcode> OPCODES =
      List.of(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_SEND);

  private final DemoEndpoint server;
  private final long[] nanos = new long[OPCODES.size()];

  private Demo(DemoEndpoint server) {
    this.server = server;
  }

  /** Exits with 1 if the transfer fails, and with 2 if the arguments are wrong. */
  public static void main(String[] arguments) throws InterruptedException {
    Deque<String> rest = new ArrayDeque<>(List.of(arguments));
    boolean hasOption =
        rest.size() >= 2 && Set.of("--address", "--serve", "--connect").contains(rest.peek());
    String option = hasOption ? rest.pop() : "--address";
    String address = hasOption ? rest.pop().strip() : "127.0.0.1";
    if (rest.size() > (option.equals("--serve") ? 0 : 1)
        || rest.size() == 1 && rest.peek().startsWith("-")) {
      System.err.println(USAGE);
      System.exit(rest.contains("--help") ? 0 : 2);
    }
    Path file =
        rest.isEmpty()
            ? Path.of(System.getProperty("java.home"), "lib", "modules")
            : Path.of(rest.pop());
    try (FileInputStream input = new FileInputStream(file.toFile())) {
      switch (option) {
        case "--serve" -> DemoServer.serve(parse(address));
        case "--connect" -> run(parse(address), "to " + address, file, input.getChannel());
        default -> runBothEnds(InetAddress.getByName(address), file, input.getChannel());
      }
    } catch (IOException | IllegalArgumentException failure) {
      System.err.println("demo: " + failure.getMessage());
      System.exit(1);
    }
  }

  private static InetSocketAddress parse(String address) throws IOException {
    int colon = address.lastIndexOf(':');
    String host = address.substring(0, Math.max(colon, 0));
    String port = address.substring(colon + 1);
    if (host.isEmpty() || host.contains(":") != host.startsWith("[") || !port.matches("\\d{1,5}")) {
      throw new IllegalArgumentException(
          address + " is not HOST:PORT, such as 10.0.0.1:7471 or [::1]:7471");
    }
    return new InetSocketAddress(InetAddress.getByName(host), Integer.parseInt(port));
  }

  private static void runBothEnds(InetAddress host, Path file, FileChannel input)
      throws IOException, InterruptedException {
    String anyPort =
        (host instanceof Inet6Address ? "[%s]:0" : "%s:0").formatted(host.getHostAddress());
    Process process = Jvms.like(Demo.class, "--serve", anyPort).start();
    try {
      String line = process.inputReader().readLine();
      if (line == null) {
        throw new IOException("the server did not start");
      }
      int port = Integer.parseInt(line.substring(DemoServer.LISTENING.length()));
      String ends = "between JVMs " + ProcessHandle.current().pid() + " and " + process.pid();
      run(new InetSocketAddress(host, port), ends, file, input);
    } finally {
      process.destroy();
    }
  }

  private static void run(InetSocketAddress address, String ends, Path file, FileChannel input)
      throws IOException, InterruptedException {
    try (DemoEndpoint.Group group = new DemoEndpoint.Group()) {
      DemoEndpoint server = group.createEndpoint();
      server.connect(address, 30_000);
      // The kernel's Soft-iWARP can miss a message that comes right after the handshake.
      Thread.sleep(100);
      print("device", "%s, %s", server.getConnectionId().getVerbsContext(), ends);
      Demo demo = new Demo(server);
      demo.measureLatency();
      demo.move(file, input);
    }
  }

  private void measureLatency() throws IOException {
    long[] trips = new long[MOST_PINGS];
    int count = 0;
    long now = System.nanoTime();
    for (long start = now; count < trips.length && now - start < PING_NANOS; count++) {
      long before = now;
      server.send(Long.BYTES);
      server.awaitMessage();
      now = System.nanoTime();
      trips[count] = now - before;
    }
    server.send(0);
    Arrays.sort(trips, 0, count);
    print(
        "latency",
        "%.2f us one way (8-byte sends, median of %,d round trips)",
        trips[count / 2] / 2000.0,
        count);
  }

  /** Each chunk is written to the server's board, read back from it, and sent as a message. */
  private void move(Path file, FileChannel input) throws IOException {
    MessageDigest original = DemoEndpoint.newDigest();
    MessageDigest readBack = DemoEndpoint.newDigest();
    long size = 0;
    for (int length; (length = input.read(server.outbox.clear())) > 0; size += length) {
      for (int index = 0; index < nanos.length; index++) {
        long start = System.nanoTime();
        server.transfer(OPCODES.get(index), length);
        nanos[index] += System.nanoTime() - start;
      }
      original.update(server.outbox.flip());
      readBack.update(server.board.slice(0, length));
      server.awaitMessage();
    }
    server.send(0);
    server.awaitMessage();

    byte[] expected = original.digest();
    byte[][] found = {new byte[expected.length], readBack.digest(), new byte[expected.length]};
    server.inbox.clear().get(found[0]).get(found[2]);
    print("file", "%s, %,d bytes", file, size);
    for (int index = 0; index < nanos.length; index++) {
      String opcode = OPCODES.get(index).name().substring("IBV_WR_".length());
      if (!Arrays.equals(expected, found[index])) {
        throw new IOException("the checksum differs after " + opcode);
      }
      print(opcode, "%.2f GB/s, checksum verified", size / Math.max(1.0, nanos[index]));
    }
    print("SHA-256", "%s", HexFormat.of().formatHex(expected));
  }

  private static void print(String label, String format, Object... values) {
    System.out.printf("%-11s %s%n", label, String.format(Locale.ROOT, format, values));
  }
}
