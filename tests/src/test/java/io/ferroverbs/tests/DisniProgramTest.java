package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the programs that DiSNI and DaRPC publish, from their jars, each side in its own JVM. */
class DisniProgramTest {
  private static final String READ_OK = "read memory from server: This is a RDMA/read on stag ";

  private static Child start(Device device, Object... program) throws IOException {
    Stream<String> options =
        Stream.of("-Dferroverbs.device=" + device, "-Dlog4j.configuration=disni-log.properties");
    return Child.jvm(Stream.concat(options, Stream.of(program)).toArray());
  }

  /** Returns the port, once it listens on the device. */
  private static String awaitListener(Child server, Device device) throws Exception {
    String where = server.awaitLine("INFO - listening at ");
    assertTrue(where.endsWith(" on " + device), where);
    return where.replaceAll(".*:| on .*", "");
  }

  /** One program takes the next port too, for TCP. The kernel hands out none of this range. */
  private static int twoFreePorts(InetAddress ip) {
    while (true) {
      int port = ThreadLocalRandom.current().nextInt(20_000, 30_000);
      try (ServerSocket first = new ServerSocket(port, 1, ip);
          ServerSocket second = new ServerSocket(first.getLocalPort() + 1, 1, ip)) {
        return second.getLocalPort() - 1;
      } catch (IOException taken) {
        // Another one, then.
      }
    }
  }

  private static void assertPairRuns(Device device, String name, String client, String server)
      throws Exception {
    String program = "com.ibm.disni." + name;
    String ip = device.ip().getHostAddress();
    try (Child first =
            start(device, program + "Server", "-a", ip, "-p", twoFreePorts(device.ip()));
        Child second =
            start(device, program + "Client", "-a", ip, "-p", awaitListener(first, device))) {
      List<String> printed = List.of(second.finish(0), first.finish(0));
      assertMentions(client, printed.get(0));
      assertMentions(server, printed.get(1));
      // DiSNI's threads print what they catch, and go on.
      assertFalse(printed.toString().contains("Exception"), printed::toString);
    }
  }

  static Stream<Arguments> pairs() throws IOException {
    List<List<String>> pairs =
        List.of(
            List.of("examples.Read", READ_OK, "ReadServer::final message"),
            List.of("examples.Verbs", READ_OK, "VerbsServer::done"),
            List.of("benchmarks.Read", "ReadClient, latency ", "ReadServer, final message"),
            List.of("benchmarks.SendRecv", "iops ", "client connected"),
            List.of("benchmarks.RDMAvsTcpBenchmark", "TCP result:", "Accepted connection"));
    return Device.all().stream()
        .flatMap(on -> pairs.stream().map(it -> Arguments.of(on, it.get(0), it.get(1), it.get(2))));
  }

  @Tag("host")
  @ParameterizedTest(name = "{1} on {0}")
  @MethodSource("pairs")
  void aPairRunsUnchanged(Device device, String name, String client, String server)
      throws Exception {
    assertPairRuns(device, name, client, server);
  }

  /** The one pair that the guest runs too. */
  @OnEveryDevice
  void theSendAndReceivePairRunsUnchanged(Device device) throws Exception {
    assertPairRuns(device, "examples.SendRecv", "Hello from the server", "Hello from the client");
  }

  @Tag("host")
  @OnEveryDevice
  void darpcCarriesEveryPayloadInlineAndNot(Device device) throws Exception {
    String ip = device.ip().getHostAddress();
    try (Child server = start(device, Darpc.class, ip);
        Child client = start(device, Darpc.class, ip, awaitListener(server, device))) {
      assertMentions("checked " + Darpc.CALLS + " answers", client.finish(0));
      assertMentions("checked " + Darpc.CALLS + " requests", server.finish(0));
    }
  }
}
