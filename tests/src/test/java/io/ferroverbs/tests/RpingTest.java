package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_REJECTED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/**
 * Speaks the protocol of rdma-core's rping, as its peer. In each round the client names a source,
 * which the server reads, and then a sink, which the server writes it to. The server answers each
 * step.
 */
@Tag("kernel")
class RpingTest {
  private static final int ROUNDS = 10;
  private static final int SIZE = 4000;
  private static final int MESSAGE = 16;
  private static final ConnectionParameter ONE_READ = new ConnectionParameter(1, 1, 7, 7);

  static List<Device> adapters() throws IOException {
    return Device.all().stream()
        .filter(device -> !device.has(DeviceAttribute.Capability.EMBEDDED))
        .toList();
  }

  private static Child rping(String role, Device device, int port) throws IOException {
    return Child.of(
        "rping",
        role,
        "-V",
        "-v",
        "-a",
        device.ip().getHostAddress(),
        "-p",
        port,
        "-C",
        ROUNDS,
        "-S",
        SIZE);
  }

  /** Connects once the server listens. */
  static End connect(Device device, int port) throws Exception {
    for (int attempt = 0; ; attempt++) {
      End client =
          new End(device.resolve(EventChannel.createEventChannel(), null, device.port(port)));
      client.id.connect(ONE_READ);
      ConnectionEvent answer = client.events.getConnectionEvent(PATIENCE);
      if (answer.getEventType() != RDMA_CM_EVENT_REJECTED || attempt == 100) {
        answer.require(RDMA_CM_EVENT_ESTABLISHED);
        device.letSettle();
        return client;
      }
      client.close();
      Thread.sleep(MOMENT);
    }
  }

  static void playClient(Device device, Device server, int port) throws Exception {
    try (Child peer = rping("-s", server, port);
        End client = connect(device, port)) {
      MemoryRegion message = client.blank(MESSAGE, LOCAL);
      for (int round = 0; round < ROUNDS; round++) {
        byte[] text =
            ("round " + round + " " + "x".repeat(SIZE))
                .substring(0, SIZE)
                .getBytes(StandardCharsets.US_ASCII);
        text[SIZE - 1] = 0;
        MemoryRegion sink = client.blank(SIZE, OPEN);
        for (MemoryRegion shown : List.of(client.filled(text, OPEN), sink)) {
          message.getBuffer().putLong(shown.getAddress()).putInt(shown.getRemoteKey()).putInt(SIZE);
          client.expectMessage(MESSAGE);
          client.run(sendOf(whole(message)));
          client.success();
        }
        assertArrayEquals(text, contents(sink));
      }
      client.id.disconnect();
      assertMentions("server ping data: round " + (ROUNDS - 1), peer.finish(0));
    }
  }

  static void playServer(Device device, Device client) throws Exception {
    try (EventChannel events = EventChannel.createEventChannel();
        ConnectionId listener = device.listen(events);
        Child peer = rping("-c", client, listener.getSourcePort());
        End server = new End(expect(events, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId())) {
      MemoryRegion message = server.expectMessage(MESSAGE);
      MemoryRegion data = server.blank(SIZE, OPEN);
      SendWorkRequest goAhead = sendOf(whole(server.blank(MESSAGE, LOCAL)));
      goAhead.setSendFlags(0);
      server.id.accept(ONE_READ);
      for (int step = 0; step < 2 * ROUNDS; step++) {
        assertEquals(MESSAGE, server.success().getByteLength());
        ByteBuffer shown = message.getBuffer();
        SendWorkRequest copy =
            remote(step % 2 == 0 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, data, whole(data));
        copy.getRdma().setRemoteAddress(shown.getLong());
        copy.getRdma().setRemoteKey(shown.getInt());
        server.run(copy);
        server.post(receiveInto(whole(message)));
        server.post(goAhead);
      }
      String printed = peer.finish(0);
      assertMentions("ping data: rdma-ping-" + (ROUNDS - 1), printed);
      assertFalse(printed.contains("mismatch"), printed);
    }
  }

  @ParameterizedTest
  @MethodSource("adapters")
  void aJavaClientCompletesWithRping(Device device) throws Exception {
    playClient(device, device, 20_810);
  }

  @ParameterizedTest
  @MethodSource("adapters")
  void aJavaServerCompletesWithRping(Device device) throws Exception {
    playServer(device, device);
  }

  @ParameterizedTest
  @MethodSource("adapters")
  void thePingCommandIsAClientOfRping(Device device) throws Exception {
    try (Child server = rping("-s", device, 20_811)) {
      String options = "ping -c -V -p 20811 -C " + ROUNDS + " -S " + SIZE;
      // It does not say when it listens.
      eventually(() -> new Cli(device, options).status() == 0);
      assertMentions("server ping data: rdma-ping-" + (ROUNDS - 1), server.finish(0));
    }
  }

  @ParameterizedTest
  @MethodSource("adapters")
  void thePingCommandServesRping(Device device) throws Exception {
    Cli server = new Cli(device, "ping -s -p 0");
    try (Child client = rping("-c", device, server.port())) {
      String printed = client.finish(0);
      assertMentions("ping data: rdma-ping-" + (ROUNDS - 1), printed);
      assertFalse(printed.contains("mismatch"), printed);
      assertMentions(ROUNDS + " pings with", server.finish(0));
    }
  }
}
