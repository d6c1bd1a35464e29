package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import java.io.IOException;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.CsvSource;

/** tcp0 against the kernel's Soft-iWARP, on which rdma-core's programs run. */
@Tag("kernel")
@ParameterizedClass(name = "CRC {0}")
@CsvSource({"off, 20820", "on, 20830"})
class SoftIwarpPeerTest {
  private static final String ADDRESS = System.getenv("SIW_ADDR");
  private static final int MESSAGE = 16;

  private final Device siw0 = Device.of("siw0", ADDRESS);
  private final Device tcp0 = Device.of("tcp0", ADDRESS);
  private final int port;

  SoftIwarpPeerTest(String crc, int port) throws IOException {
    this.port = port;
    System.setProperty("ferroverbs.tcp.crc", crc);
  }

  @AfterEach
  void forgetTheSetting() {
    System.clearProperty("ferroverbs.tcp.crc");
  }

  @Test
  void aClientCompletesWithRping() throws Exception {
    RpingTest.playClient(tcp0, siw0, port);
  }

  @Test
  void aServerCompletesWithRping() throws Exception {
    RpingTest.playServer(tcp0, siw0);
  }

  @Test
  void aClientCompletesWithRdmaServer() throws Exception {
    try (Child peer = Child.of("rdma_server", "-s", ADDRESS, "-p", port + 1);
        End client = RpingTest.connect(tcp0, port + 1)) {
      client.expectMessage(MESSAGE);
      client.run(sendOf(whole(client.blank(MESSAGE, LOCAL))));
      assertEquals(MESSAGE, client.success().getByteLength());
      assertMentions("rdma_server: end 0", peer.finish(0));
    }
  }

  @Test
  void aServerCompletesWithRdmaClient() throws Exception {
    try (EventChannel events = EventChannel.createEventChannel();
        ConnectionId listener = tcp0.listen(events);
        Child peer = Child.of("rdma_client", "-s", ADDRESS, "-p", listener.getSourcePort());
        End server = new End(expect(events, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId())) {
      server.expectMessage(MESSAGE);
      server.id.accept(new ConnectionParameter());
      assertEquals(MESSAGE, server.success().getByteLength());
      server.run(sendOf(whole(server.blank(MESSAGE, LOCAL))));
      assertMentions("rdma_client: end 0", peer.finish(0));
    }
  }

  /** Soft-iWARP misses the first frame of some connections, so there are many, with no pause. */
  @Test
  void aFirstFrameThatTheServerMissesDoesNotStallTheConnection() throws Exception {
    for (int count = 0; count < 50; count++) {
      try (EventChannel events = EventChannel.createEventChannel();
          ConnectionId listener = siw0.listen(events);
          End client =
              new End(
                  tcp0.resolve(
                      EventChannel.createEventChannel(), null, listener.getSourceAddress()))) {
        client.id.connect(new ConnectionParameter());
        try (End server =
            new End(expect(events, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId())) {
          server.expectMessage(1);
          server.id.accept(new ConnectionParameter());
          expect(client.events, RDMA_CM_EVENT_ESTABLISHED);
          client.run(sendOf());
          server.success();
        }
      }
    }
  }
}
