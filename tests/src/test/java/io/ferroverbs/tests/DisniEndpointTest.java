package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.CLOSED;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.CONNECTION;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.NO_DEVICE;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.disni.RdmaEndpoint;
import com.ibm.disni.RdmaPassiveEndpointGroup;
import com.ibm.disni.RdmaServerEndpoint;
import com.ibm.disni.util.NativeAffinity;
import com.ibm.disni.verbs.IbvMr;
import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.disni.verbs.RdmaConnParam;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** DiSNI's own endpoints on our provider. */
class DisniEndpointTest {
  private static final class Group extends RdmaPassiveEndpointGroup<RdmaEndpoint>
      implements AutoCloseable {
    final BlockingQueue<RdmaEndpoint> made = new LinkedBlockingQueue<>();
    private final Device device;
    volatile boolean triesTooMuch;

    Group(Device device) throws IOException {
      super(10, 8, 1, 16);
      this.device = device;
      init(
          (id, isServerSide) -> {
            RdmaEndpoint endpoint = new RdmaEndpoint(this, id, isServerSide) {};
            made.add(endpoint);
            return endpoint;
          });
    }

    @Override
    public IbvQP createQpProvider(RdmaEndpoint endpoint) throws IOException {
      if (triesTooMuch) {
        IbvQPInitAttr greedy = DisniEnd.attribute(endpoint.getCqProvider().getCQ());
        greedy.cap().setMax_inline_data(1 << 20);
        assertThrows(
            IOException.class, () -> endpoint.getIdPriv().createQP(endpoint.getPd(), greedy));
      }
      return super.createQpProvider(endpoint);
    }

    RdmaServerEndpoint<RdmaEndpoint> listen() throws Exception {
      return DisniEnd.on(device, this::createServerEndpoint).bind(device.port(0), 0);
    }

    RdmaEndpoint client() throws Exception {
      return DisniEnd.on(device, this::createEndpoint);
    }

    @Override
    public void close() throws IOException {
      try {
        super.close();
      } catch (InterruptedException unexpected) {
        throw new AssertionError(unexpected);
      }
    }
  }

  @OnEveryDevice
  void memoryOfAServerEndpointServesAClientThatComesLater(Device device) throws Exception {
    try (Group group = new Group(device)) {
      RdmaServerEndpoint<RdmaEndpoint> listener = group.listen();
      IbvMr region =
          listener.registerMemory(ByteBuffer.allocateDirect(1).put((byte) 42)).execute().getMr();
      Future<RdmaEndpoint> accepted = inBackground(listener::accept);
      try (DisniEnd client = new DisniEnd(DisniEnd.resolve(device, listener.getSrcAddr()), OPEN)) {
        client.id.connect(new RdmaConnParam());
        DisniEnd.expect(client.id, RdmaCmEvent.EventType.RDMA_CM_EVENT_ESTABLISHED);
        assertTrue(accepted.get().isConnected());
        device.letSettle();
        client.complete(DisniEnd.request(IbvSendWR.IBV_WR_RDMA_READ, region, client.part(0, 1)));
        assertEquals(42, client.memory.get(0));
      }
      eventually(accepted.get()::isClosed);
      listener.deregisterMemory(region);
    }
  }

  @Test
  void groupsShareOneDomainForEachDevice() throws Exception {
    try (Group first = new Group(Device.shm0());
        Group second = new Group(Device.shm0());
        Group elsewhere = new Group(Device.of("tcp0", "127.0.0.1"))) {
      IbvPd domain = first.listen().getPd();
      assertSame(domain, second.listen().getPd());
      assertNotSame(domain, elsewhere.listen().getPd());
    }
  }

  @OnEveryDevice
  void aRefusedConnectThrowsItsCause(Device device) throws Exception {
    try (Group group = new Group(device)) {
      RdmaServerEndpoint<RdmaEndpoint> listener = group.listen();
      SocketAddress address = listener.getSrcAddr();
      listener.close();
      RdmaEndpoint client = group.client();
      assertFails(CONNECTION, "RDMA_CM_EVENT_", () -> client.connect(address, PATIENCE));
      eventually(client::isClosed);
      assertFalse(client.isConnected());
    }
  }

  @Test
  void aSlowConnectLeavesItsEndpointUsableAndEndsWhenItFails() throws Exception {
    Device device = Device.shm0();
    try (Group group = new Group(device);
        EventChannel events = EventChannel.createEventChannel();
        ConnectionId listener = device.listen(events)) {
      RdmaEndpoint client = group.client();
      Future<?> connecting =
          inBackground(
              () -> {
                client.connect(listener.getSourceAddress(), PATIENCE);
                return null;
              });
      try (ConnectionId request = events.getConnectionEvent(PATIENCE).getConnectionId()) {
        assertFalse(client.isConnected());
        assertFalse(connecting.isDone());
        request.reject();
        connecting.get();
      }
      assertTrue(client.isClosed());
      assertFails(CLOSED, "queue pair", () -> client.postSend(List.of(new IbvSendWR())).execute());
    }
  }

  @Test
  void aGroupMayTryAgainWithASmallerQueuePair() throws Exception {
    try (Group group = new Group(Device.shm0())) {
      group.triesTooMuch = true;
      RdmaServerEndpoint<RdmaEndpoint> listener = group.listen();
      Future<RdmaEndpoint> accepted = inBackground(listener::accept);
      RdmaEndpoint client = group.client();
      client.connect(listener.getSrcAddr(), PATIENCE);
      Thread.sleep(Fixtures.MOMENT);
      assertTrue(client.isConnected() && accepted.get().isConnected());
    }
  }

  @Test
  void anAddressThatTheDeviceDoesNotServeThrowsItsCause() throws Exception {
    try (Group group = new Group(Device.shm0())) {
      // shm0 sends nothing to look for it.
      SocketAddress remote = new InetSocketAddress("203.0.113.1", 1);
      RdmaEndpoint client = group.client();
      assertFails(NO_DEVICE, "FERROVERBS_DEVICE=tcp0", () -> client.connect(remote, PATIENCE));
    }
  }

  @Tag("host")
  @OnEveryDevice
  void aClientThatGivesUpDoesNotHoldTheServersAccept(Device device) throws Exception {
    try (Group group = new Group(device)) {
      RdmaServerEndpoint<RdmaEndpoint> listener = group.listen();
      RdmaEndpoint abandoned;
      try (DisniEnd quitter = new DisniEnd(DisniEnd.resolve(device, listener.getSrcAddr()), OPEN)) {
        quitter.id.connect(new RdmaConnParam());
        abandoned = group.made.take();
      }
      assertSame(abandoned, listener.accept());
      eventually(abandoned::isClosed);

      Future<RdmaEndpoint> accepted = inBackground(listener::accept);
      group.client().connect(listener.getSrcAddr(), PATIENCE);
      assertTrue(accepted.get().isConnected());
    }
  }

  @Test
  void aProgramsOwnChannelReportsARefusalAndNothingMore() throws Exception {
    Device device = Device.shm0();
    try (DisniEnd end = new DisniEnd(DisniEnd.resolve(device, device.port(1)), OPEN)) {
      RdmaCmId id = end.id;
      id.connect(new RdmaConnParam());
      assertEquals(
          8, DisniEnd.expect(id, RdmaCmEvent.EventType.RDMA_CM_EVENT_REJECTED).getStatus());
      assertNull(id.getCmChannel().getCmEvent(Fixtures.MOMENT));
    }
  }

  @Test
  void aThreadIsPinnedAndAMaskOfAbsentProcessorsChangesNothing() throws Exception {
    long all = NativeAffinity.getAffinity();
    long one = Long.lowestOneBit(all);
    Future<Long> pinned =
        inBackground(
            () -> {
              NativeAffinity.setAffinity(one);
              NativeAffinity.setAffinity(0);
              NativeAffinity.setAffinity(Long.highestOneBit(~all & Long.MAX_VALUE));
              return NativeAffinity.getAffinity();
            });
    assertEquals(one, pinned.get());
    assertEquals(all, NativeAffinity.getAffinity());
  }
}
