package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_DISCONNECTED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_REJECTED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_ERR;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_SQD;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.part;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionEventException;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.Test;

class ConnectionTest {
  @AutoClose private final EventChannel events = EventChannel.createEventChannel();
  @AutoClose private final EventChannel serverEvents = EventChannel.createEventChannel();

  ConnectionTest() throws IOException {}

  private End accept(ConnectionParameter parameter) throws IOException {
    End server = new End(expect(serverEvents, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId());
    server.id.accept(parameter);
    return server;
  }

  @OnEveryDevice
  void theHandshakeGivesExactlyTheUsualEvents(Device device) throws Exception {
    try (ConnectionId listener = device.listen(serverEvents);
        End client = new End(device.resolve(events, null, listener.getSourceAddress()))) {
      assertSame(device.context(), listener.getVerbsContext());
      MemoryRegion inbox = client.expectMessage(4);
      client.id.connect(new ConnectionParameter(1, 1, 3, 3));
      ConnectionEvent request = expect(serverEvents, RDMA_CM_EVENT_CONNECT_REQUEST);
      assertSame(listener, request.getListenId());
      assertNotSame(listener, request.getConnectionId());
      assertEquals(1, request.getInitiatorDepth());
      try (End server = new End(request.getConnectionId())) {
        server.expectMessage(4);
        server.id.accept(new ConnectionParameter(1, 1, 3, 3));
        assertSame(client.id, expect(events, RDMA_CM_EVENT_ESTABLISHED).getConnectionId());
        assertNull(expect(serverEvents, RDMA_CM_EVENT_ESTABLISHED).getListenId());
        assertEquals(client.id.getSourceAddress(), server.id.getDestinationAddress());
        assertEquals(listener.getSourcePort(), client.id.getDestinationPort());
        assertSame(client.queuePair, client.id.getQueuePair());

        device.letSettle();
        client.run(sendOf());
        server.success();
        server.run(sendOf(whole(server.filled(pattern(4), LOCAL))));
        client.success();
        assertArrayEquals(pattern(4), contents(inbox));
        assertNull(events.getConnectionEvent(MOMENT));
        assertNull(serverEvents.getConnectionEvent(0));
      }
    }
  }

  @OnEveryDevice
  void idsShareAChannelAndEachEventIsAcknowledgedOnce(Device device) throws Exception {
    try (ConnectionId one = device.newId(events);
        ConnectionId other = device.newId(events)) {
      one.resolveAddress(null, device.port(7471), 1000);
      other.resolveAddress(null, device.port(7471), 1000);
      ConnectionEvent first = events.getConnectionEvent(-1);
      ConnectionEvent second = events.getConnectionEvent(-1);
      events.ackConnectionEvent(first);
      assertEquals(Set.of(one, other), Set.of(first.getConnectionId(), second.getConnectionId()));
      assertFails(
          VerbsException.Kind.WRONG_STATE, "already", () -> events.ackConnectionEvent(first));
      assertFails(
          VerbsException.Kind.FOREIGN,
          "another channel",
          () -> serverEvents.ackConnectionEvent(second));
    }
  }

  @OnEveryDevice
  void theSourceMayBeAWildcardOrSpecificAndTheListenerAWildcard(Device device) throws Exception {
    try (ConnectionId listener = device.newId(serverEvents)) {
      listener.bindAddress(new InetSocketAddress(0));
      listener.listen(0);
      for (InetSocketAddress source : List.of(new InetSocketAddress(20_801), device.port(20_802))) {
        End client = new End(device.resolve(events, source, device.port(listener.getSourcePort())));
        client.id.connect(new ConnectionParameter());
        End server = accept(new ConnectionParameter());
        expect(events, RDMA_CM_EVENT_ESTABLISHED);
        expect(serverEvents, RDMA_CM_EVENT_ESTABLISHED);
        assertEquals(device.port(source.getPort()), server.id.getDestinationAddress());
        // The side that closes first keeps its port for a while on iWARP.
        server.id.destroy();
        expect(events, RDMA_CM_EVENT_DISCONNECTED);
        client.id.destroy();
      }
    }
  }

  @Test
  void shm0LeavesTheTcpPortsOfTheSameNumberFree() throws Exception {
    Device device = Device.shm0();
    try (ServerSocket tcp = new ServerSocket(0, 1, device.ip());
        ConnectionId listener = device.newId(serverEvents);
        Socket socket = new Socket()) {
      InetSocketAddress source = new InetSocketAddress("127.0.0.2", tcp.getLocalPort());
      listener.bindAddress(tcp.getLocalSocketAddress());
      listener.listen(0);
      try (End client = new End(device.resolve(events, source, tcp.getLocalSocketAddress()))) {
        client.id.connect(new ConnectionParameter());
        try (End server = accept(new ConnectionParameter())) {
          expect(events, RDMA_CM_EVENT_ESTABLISHED);
          socket.bind(source);
          socket.connect(tcp.getLocalSocketAddress());
          assertEquals(socket.getLocalSocketAddress(), server.id.getDestinationAddress());
        }
      }
    }
  }

  @OnEveryDevice
  void aRejectedClientRetriesFromTheSamePortWithoutCleaningUp(Device device) throws Exception {
    InetSocketAddress source = device.port(20_803);
    InetSocketAddress destination = device.port(20_804);
    try (End failed = new End(device.resolve(events, source, destination));
        ConnectionId listener = device.newId(serverEvents)) {
      failed.id.connect(new ConnectionParameter());
      ConnectionEvent rejection = events.getConnectionEvent(PATIENCE);
      ConnectionEventException failure =
          assertThrows(
              ConnectionEventException.class, () -> rejection.require(RDMA_CM_EVENT_ESTABLISHED));
      assertEquals(RDMA_CM_EVENT_REJECTED, failure.getEventType());
      assertNotEquals(0, failure.getStatus());
      assertEquals(destination, failure.getDestinationAddress());
      assertMentions(
          "status " + failure.getStatus() + ", peer " + device.ip().getHostAddress() + ":20804",
          failure.getMessage());
      assertMentions("listening", failure.getRemedy());

      listener.bindAddress(destination);
      listener.listen(0);
      try (End client = new End(device.resolve(events, source, destination))) {
        client.id.connect(new ConnectionParameter());
        try (End server = accept(new ConnectionParameter())) {
          expect(events, RDMA_CM_EVENT_ESTABLISHED);
          assertEquals(source, server.id.getDestinationAddress());
        }
      }
    }
  }

  @OnEveryDevice
  void privateDataTravelsWithConnectAcceptAndReject(Device device) throws Exception {
    ConnectionParameter parameter = new ConnectionParameter();
    try (ConnectionId listener = device.listen(serverEvents)) {
      for (boolean accepted : new boolean[] {false, true}) {
        ConnectionId id = device.newId(events);
        id.setTypeOfService(32);
        id.resolveAddress(null, listener.getSourceAddress(), 1000);
        expect(events, RDMA_CM_EVENT_ADDR_RESOLVED);
        id.resolveRoute(1000);
        expect(events, RDMA_CM_EVENT_ROUTE_RESOLVED);
        End client = new End(id);
        parameter.setPrivateData(pattern(300));
        assertInvalid("private data", () -> id.connect(parameter));
        parameter.setPrivateData(pattern(56));
        id.connect(parameter);
        ConnectionEvent request = expect(serverEvents, RDMA_CM_EVENT_CONNECT_REQUEST);
        assertArrayEquals(pattern(56), Arrays.copyOf(request.getPrivateData(), 56));
        parameter.setPrivateData(pattern(100));
        if (accepted) {
          new End(request.getConnectionId()).id.accept(parameter);
        } else {
          request.getConnectionId().reject(pattern(100));
        }
        ConnectionEvent answer =
            expect(events, accepted ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_REJECTED);
        assertArrayEquals(pattern(100), Arrays.copyOf(answer.getPrivateData(), 100));
        client.id.close();
        request.getConnectionId().close();
      }
    }
  }

  @OnEveryDevice
  void readsBeyondTheInitiatorDepthWaitTheirTurn(Device device) throws Exception {
    try (Pair pair =
        new Pair(device, new ConnectionParameter(1, 1, 7, 7), (domain, attribute) -> {})) {
      MemoryRegion source = pair.server.filled(pattern(End.DEPTH * 8), OPEN);
      MemoryRegion copy = pair.client.blank(End.DEPTH * 8, LOCAL);
      PostSendMethod read = pair.client.prepare(remote(IBV_WR_RDMA_READ, source, part(copy, 0, 8)));
      for (int at = 0; at < copy.getLength(); at += 8) {
        read.setAddress(0, 0, copy.getAddress() + at)
            .setRemoteAddress(0, source.getAddress() + at)
            .executeOrThrow();
      }
      for (int count = 0; count < End.DEPTH; count++) {
        pair.client.success();
      }
      assertArrayEquals(contents(source), contents(copy));
    }
  }

  @OnEveryDevice
  void aSendThatOvertakesItsReceiveWaitsWhereTheDeviceSaysSo(Device device) throws Exception {
    try (Pair pair =
        new Pair(device, new ConnectionParameter(1, 1, 3, 3), (domain, attribute) -> {})) {
      pair.client.post(sendOf(whole(pair.client.filled(pattern(8), LOCAL))));
      if (!device.has(DeviceAttribute.Capability.RECEIVER_NOT_READY)) {
        expect(pair.client.events, RDMA_CM_EVENT_DISCONNECTED);
        return;
      }
      Thread.sleep(MOMENT);
      MemoryRegion inbox = pair.server.expectMessage(8);
      pair.server.success();
      pair.client.success();
      assertArrayEquals(pattern(8), contents(inbox));
    }
  }

  @OnEveryDevice
  void bothSidesHearOfADisconnectAndTheLastMessageStillSucceeds(Device device) throws Exception {
    for (boolean both : new boolean[] {false, true}) {
      try (Pair pair = new Pair(device)) {
        pair.server.expectMessage(8);
        pair.server.expectMessage(8);
        pair.client.post(sendOf());
        pair.server.success();
        pair.server.id.disconnect();
        if (both) {
          pair.client.id.disconnect();
        }
        expect(pair.server.events, RDMA_CM_EVENT_DISCONNECTED);
        expect(pair.client.events, RDMA_CM_EVENT_DISCONNECTED);
        pair.client.id.disconnect();
        pair.client.success();
        assertEquals(IBV_WC_WR_FLUSH_ERR, pair.server.outcome().getStatus());
        // Soft-iWARP stays in its closing state, which it reports as drained.
        assertEquals(
            device.is("siw") ? IBV_QPS_SQD : IBV_QPS_ERR, pair.server.queuePair.query().getState());
        assertNull(pair.client.events.getConnectionEvent(MOMENT));
      }
    }
  }

  @OnEveryDevice
  void anIdThatNeverConnectedCanBeTornDownAndWithdrawsItsEvents(Device device) throws Exception {
    ConnectionId id = device.newId(events);
    id.disconnect();
    id.destroyQueuePair();
    id.resolveAddress(null, device.port(7471), 1000);
    id.destroy();
    id.destroy();
    assertNull(events.getConnectionEvent(MOMENT));
    assertEquals(7471, id.getDestinationPort());
    assertFails(VerbsException.Kind.CLOSED, "connection id", () -> id.resolveRoute(1000));
  }

  @OnEveryDevice
  void anAddressChoosesItsDeviceWhenNoneIsNamed(Device device) throws Exception {
    try (ConnectionId listener = ConnectionId.create(serverEvents, PortSpace.RDMA_PS_TCP);
        ConnectionId client = ConnectionId.create(events, PortSpace.RDMA_PS_TCP)) {
      assertNull(listener.getVerbsContext());
      listener.bindAddress(device.port(0));
      client.resolveAddress(null, listener.getSourceAddress(), 1000);
      expect(events, RDMA_CM_EVENT_ADDR_RESOLVED);
      VerbsContext chosen =
          device.has(DeviceAttribute.Capability.EMBEDDED)
              ? VerbsContext.open("shm0")
              : device.context();
      assertSame(chosen, listener.getVerbsContext());
      assertSame(chosen, client.getVerbsContext());
    }
  }

  @OnEveryDevice
  void connectsOverIpv6(Device device) throws Exception {
    // The guest gives only rxe0 an IPv6 address, so it stands in for siw0.
    boolean embedded = device.has(DeviceAttribute.Capability.EMBEDDED);
    Device six =
        embedded
            ? Device.of(device.toString(), "::1")
            : Device.of("rxe0", System.getenv("RXE_ADDR6"));
    try (Pair pair = new Pair(six)) {
      pair.exchange();
      assertEquals(six.port(pair.listener.getSourcePort()), pair.client.id.getDestinationAddress());
    }
  }
}
