package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import io.ferroverbs.cli.Main;
import java.util.DoubleSummaryStatistics;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The commands ping and perf, against themselves and against peers that misbehave. */
class CliPeerTest {
  private static final byte[] LATER_VERSION = {'F', 'V', 'P', 'F', 9};

  private interface Script {
    void play(End server) throws Exception;
  }

  /** Returns what a client printed that failed against a server with two receives posted. */
  private static String failureAgainst(String words, byte[] greeting, Script script)
      throws Exception {
    Device device = Device.shm0();
    try (EventChannel events = EventChannel.createEventChannel();
        ConnectionId listener = device.listen(events)) {
      Cli client = new Cli(device, words + " -p " + listener.getSourcePort());
      try (End server = new End(expect(events, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId())) {
        server.expectMessage(16);
        server.expectMessage(16);
        server.id.accept(carrying(greeting));
        script.play(server);
        return client.finish(1);
      }
    }
  }

  private static ConnectionParameter carrying(byte[] privateData) {
    ConnectionParameter parameter = new ConnectionParameter();
    parameter.setPrivateData(privateData);
    return parameter;
  }

  @OnEveryDevice
  void pingValidatesItsRounds(Device device) throws Exception {
    Cli server = new Cli(device, "ping -s -v -p 0");
    String source = " -I " + device.ip().getHostAddress();
    List<JsonObject> lines =
        new Cli(device, "ping -cvV -C 3 -S 65535 --json -p " + server.port() + source).json(0);
    assertEquals(65_534, lines.get(2).get("data").getAsString().length());
    assertEquals(3, lines.get(3).get("pings").getAsInt());
    assertMentions("ping data: rdma-ping-2: ", server.finish(0));
  }

  @Tag("host")
  @Test
  void pingTakesAHostAndTimesEachRound() throws Exception {
    Cli server = new Cli("ping -s -p 0 -d tcp0 127.0.0.1");
    String words = "ping localhost -4 -n -d tcp0 -i 0.01 -C 3 -J -p " + server.port();
    List<JsonObject> lines = new Cli(words).json(0);
    DoubleSummaryStatistics times =
        lines.stream()
            .limit(3)
            .mapToDouble(it -> it.get("microseconds").getAsDouble())
            .summaryStatistics();
    JsonObject summed = lines.get(3).getAsJsonObject("microseconds");
    assertTrue(times.getMin() > 0, lines::toString);
    assertEquals(times.getMin(), summed.get("min").getAsDouble());
    assertEquals(times.getAverage(), summed.get("mean").getAsDouble(), 0.001);
    assertEquals(times.getMax(), summed.get("max").getAsDouble());
    assertMentions("3 pings with", server.finish(0));
    assertMentions("must run `ferroverbs ping -s`", new Cli(words).finish(1));
  }

  @Tag("host")
  @Test
  void pingStopsAtItsDeadline() throws Exception {
    Cli server = new Cli("ping -s 127.0.0.1:0");
    assertEquals(1, new Cli("ping -fqJ -w 50ms 127.0.0.1:" + server.port()).json(0).size());
    server.finish(0);
  }

  /** A shell's background jobs ignore SIGINT, and the JVM treats SIGTERM just as it does that. */
  @Tag("host")
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void pingSumsUpWhenItIsInterrupted(boolean isServerSilent) throws Exception {
    try (Child server = Child.jvm(Main.class, "ping", "-s", "127.0.0.1:0");
        Child client =
            Child.jvm(Main.class, "ping", "-i", "1ms", server.awaitLine("listening on "))) {
      assertMentions(" on shm0: seq=0 time=", client.awaitLine("64 bytes from "));
      if (isServerSilent) {
        server.stop();
      }
      client.signal("TERM");
      String printed = client.finish(128 + 15);
      assertEquals(1, printed.lines().filter(it -> it.contains("min/avg/max = ")).count(), printed);
      if (!isServerSilent) {
        server.finish(0);
      }
    }
  }

  @Tag("host")
  @ParameterizedTest
  @CsvSource({
    "-s -B 127.0.0.1 -1, -c 127.0.0.1 -l 4K -t 0.01 -B 127.0.0.1",
    "-d tcp0 -F -B 127.0.0.1, -d tcp0 -F --report_gbits --size=4096 -D 0.01 localhost"
  })
  void perfTakesTheFormsOfIperfAndPerftest(String serving, String calling) throws Exception {
    Cli server = new Cli("perf -p 0 " + serving);
    String printed =
        new Cli("perf -o write -m BW,lat -p " + server.port() + " " + calling).finish(0);
    assertMentions("write bandwidth    4 KiB", printed);
    assertMentions("write latency, 4 KiB", server.finish(0));
  }

  @OnEveryDevice
  void perfMeasuresEachOperation(Device device) throws Exception {
    Cli server = new Cli(device, "perf -s -p 0");
    List<JsonObject> rows =
        new Cli(device, "perf -c --json -S 1,70000 --depth 7 -t 20ms -p " + server.port()).json(0);
    assertEquals(12, rows.size());
    assertEquals(12, server.finish(0).lines().filter(line -> line.startsWith("served")).count());
    for (JsonObject row : rows.subList(0, 6)) {
      JsonObject micros = row.getAsJsonObject("microseconds");
      List<Double> rising =
          Stream.of("min", "p50", "p90", "p99", "p999", "max")
              .map(name -> micros.get(name).getAsDouble())
              .toList();
      assertEquals(rising.stream().sorted().toList(), rising);
      assertTrue(rising.get(0) > 0, row::toString);
    }
    for (JsonObject row : rows.subList(6, 12)) {
      double bytes = row.get("operations").getAsDouble() * row.get("size").getAsDouble();
      double rate = row.get("bytesPerSecond").getAsDouble();
      assertEquals(bytes, rate * row.get("seconds").getAsDouble(), 1, row::toString);
      assertTrue(rate > 0, row::toString);
    }
  }

  @Tag("host")
  @ParameterizedTest
  @CsvSource({
    "localhost, -a ~LOCALHOST:%d~ -S 4k -t 10ms -o WRITE -m Latency",
    "127.0.0.1, -a 127.0.0.1 -p ~%d -S ~4~KiB -t 0.01 -o write~ --metric=latency",
    "::1, -a [::1]:%d -S 4KB -t 10~MS -o write -m latency",
    "[::1], -a ::1 -p %d -S 4096b -t .01s -o write -m latency --device="
  })
  void inputAsPeopleTypeItMeansTheSame(String own, String words) throws Exception {
    Cli server = new Cli("perf -s -p 0 -a " + own);
    String printed = new Cli("perf -c " + words.formatted(server.port())).finish(0);
    assertMentions("write latency      4 KiB", printed);
    assertMentions("write latency, 4 KiB", server.finish(0));
  }

  @Tag("host")
  @Test
  void aLongRunShowsItsProgressApartFromItsResult() throws Exception {
    Cli server = new Cli(Device.shm0(), "perf -s -p 0");
    Cli client =
        new Cli(Device.shm0(), "perf -c -o read -m latency -t 2 --json -p " + server.port());
    assertEquals(1, client.json(0).size());
    assertMentions("read latency, 8 B: ", client.err);
    server.finish(0);
  }

  @Tag("host")
  @ParameterizedTest
  @CsvSource({"ping, -C 2, perf", "perf, -t 10ms -S 8, ping"})
  void aPersistentServerOutlastsAClientOfTheOtherCommand(String name, String words, String other)
      throws Exception {
    try (Child server = Child.jvm(Main.class, name, "-sP", "-a", "127.0.0.1:0")) {
      String client = " -c -a " + server.awaitLine("listening on ") + " ";
      new Cli(name + client + words).finish(0);
      new Cli(other + client + "--timeout 1s").finish(1);
      new Cli(name + client + words).finish(0);
    }
  }

  @Tag("host")
  @Test
  void aServerFailsWhenItsClientDiesInAMeasurement() throws Exception {
    Cli server = new Cli(Device.shm0(), "perf -s -p 0");
    try (Child client =
        Child.jvm(Main.class, "perf", "-c", "-a", "127.0.0.1:" + server.port(), "-t", "60s")) {
      client.awaitLine("send latency, 8 B: ");
    }
    assertMentions("ferroverbs perf: ", server.finish(1));
  }

  @Tag("host")
  @Test
  void pingNoticesDataThatDoesNotComeBack() throws Exception {
    Script onlyAnswers =
        server -> {
          SendWorkRequest answer = sendOf(whole(server.blank(16, LOCAL)));
          answer.setSendFlags(0);
          for (int step = 0; step < 2; step++) {
            server.success();
            server.post(answer);
          }
        };
    assertMentions("came back changed", failureAgainst("ping -cV -C 1", new byte[0], onlyAnswers));
  }

  @Tag("host")
  @Test
  void aClientGivesUpOnASilentServer() throws Exception {
    assertMentions(
        "silent for 2000 ms", failureAgainst("ping -c --timeout 2s", new byte[0], server -> {}));
  }

  @Tag("host")
  @Test
  void bothEndsOfPerfRefuseAnotherVersion() throws Exception {
    assertMentions("speaks version 9", failureAgainst("perf -c", LATER_VERSION, server -> {}));
    Device device = Device.shm0();
    Cli server = new Cli(device, "perf -s -p 0");
    try (End client =
        new End(
            device.resolve(EventChannel.createEventChannel(), null, device.port(server.port())))) {
      client.id.connect(carrying(LATER_VERSION));
      assertEquals(1, expect(client.events, RDMA_CM_EVENT_ESTABLISHED).getPrivateData()[4]);
      assertMentions("speaks version 9", server.finish(1));
    }
  }
}
