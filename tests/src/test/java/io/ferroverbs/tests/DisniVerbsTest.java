package io.ferroverbs.tests;

import static com.ibm.disni.verbs.IbvSendWR.IBV_SEND_INLINE;
import static com.ibm.disni.verbs.IbvSendWR.IBV_SEND_SIGNALED;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_ATOMIC_CMP_AND_SWP;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_ATOMIC_FETCH_AND_ADD;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_RDMA_READ;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_RDMA_WRITE;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_RDMA_WRITE_WITH_IMM;
import static com.ibm.disni.verbs.IbvSendWR.IBV_WR_SEND;
import static com.ibm.disni.verbs.RdmaCmEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.disni.verbs.RdmaCmEvent.EventType.RDMA_CM_EVENT_DISCONNECTED;
import static com.ibm.disni.verbs.RdmaCmEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.CLOSED;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.REQUEST;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.SYSTEM;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.UNSUPPORTED;
import static io.ferroverbs.tests.DisniEnd.expect;
import static io.ferroverbs.tests.DisniEnd.request;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static org.junit.jupiter.api.Assertions.assertAll;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.disni.util.MemoryUtils;
import com.ibm.disni.verbs.IbvMr;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.disni.verbs.RdmaConnParam;
import com.ibm.disni.verbs.SVCPollCq;
import com.ibm.disni.verbs.SVCPostSend;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute.Capability;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import io.ferroverbs.RawMemory;
import java.io.IOException;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** DiSNI's verbs and connection manager, with DiSNI's meanings. */
class DisniVerbsTest {
  private static final byte[] HELLO = pattern(56);
  private static final byte[] WELCOME = pattern(196);

  /** A connection, whose ends have passed each other private data. */
  private static final class Ends implements AutoCloseable {
    final RdmaCmId listener;
    final DisniEnd client;
    final DisniEnd server;
    final RdmaCmEvent request;
    final RdmaCmEvent acceptance;

    Ends(Device device) throws Exception {
      int access = OPEN | (device.has(Capability.ATOMICS) ? IbvMr.IBV_ACCESS_REMOTE_ATOMIC : 0);
      listener = DisniEnd.on(device, DisniEnd::newId);
      listener.bindAddr(device.port(0));
      listener.listen(0);
      client = new DisniEnd(DisniEnd.resolve(device, listener.getSource()), access);
      client.id.connect(carrying(client, HELLO));
      request = expect(listener, RDMA_CM_EVENT_CONNECT_REQUEST);
      server = new DisniEnd(request.getConnIdPriv(), access);
      server.id.accept(carrying(server, WELCOME));
      acceptance = expect(client.id, RDMA_CM_EVENT_ESTABLISHED);
      expect(server.id, RDMA_CM_EVENT_ESTABLISHED);
      device.letSettle();
    }

    private static RdmaConnParam carrying(DisniEnd end, byte[] bytes) throws IOException {
      end.memory.put(2048, bytes);
      RdmaConnParam parameter = new RdmaConnParam();
      parameter.setPrivate_data(MemoryUtils.getAddress(end.memory.slice(2048, bytes.length)));
      parameter.setPrivate_data_len((byte) bytes.length);
      return parameter;
    }

    @Override
    public void close() {
      client.close();
      server.close();
      listener.close();
    }
  }

  private static void assertCompleted(int opcode, IbvWC completion) {
    assertEquals(List.of(0, opcode), List.of(completion.getStatus(), completion.getOpcode()));
  }

  private static void assertCarries(byte[] expected, RdmaCmEvent event) throws IOException {
    byte[] found = new byte[Byte.toUnsignedInt(event.getConn().getPrivate_data_len())];
    RawMemory.read(event.getConn().getPrivate_data(), found);
    assertArrayEquals(expected, found);
  }

  @OnEveryDevice
  void eventsNameTheirIdsAndCarryPrivateDataBothWays(Device device) throws Exception {
    try (Ends ends = new Ends(device)) {
      collectGarbage();
      assertCarries(HELLO, ends.request);
      assertCarries(WELCOME, ends.acceptance);
      assertSame(ends.listener, ends.request.getListenIdPriv());
      assertSame(ends.client.id, ends.acceptance.getConnIdPriv());
      assertEquals(ends.listener.getSource(), ends.client.id.getDestination());
      assertEquals(ends.client.id.getVerbs().getCmd_fd(), ends.listener.getVerbs().getCmd_fd());
      assertEquals(IbvQP.IBV_QPS_RTS, ends.client.id.getQp().getState());
      assertNull(ends.client.id.getCmChannel().getCmEvent(0));

      ends.server.receive(7, ends.server.part(0, 8));
      assertEquals(0, ends.client.id.disconnect());
      assertSame(
          ends.server.id, expect(ends.server.id, RDMA_CM_EVENT_DISCONNECTED).getConnIdPriv());
      IbvWC flushed = ends.server.next();
      assertEquals(List.of(7L, 5), List.of(flushed.getWr_id(), flushed.getStatus()));
      assertEquals(ends.server.queuePair.getQp_num(), flushed.getQp_num());
    }
  }

  @OnEveryDevice
  void aPreparedSendChangesInPlaceAndReadsBack(Device device) throws Exception {
    try (Ends ends = new Ends(device)) {
      DisniEnd client = ends.client;
      IbvSendWR placeholder = request(IBV_WR_RDMA_WRITE, new IbvSge());
      SVCPostSend post = client.queuePair.postSend(List.of(placeholder), null);
      SVCPostSend.SendWRMod write = post.getWrMod(0);
      write.getSgeMod(0).setLkey(client.region.getLkey());
      write.getRdmaMod().setRkey(ends.server.region.getRkey());
      for (int round = 1; round <= 4; round++) {
        client.memory.putLong(8 * round, -round);
        write.setWr_id(round);
        write.setSend_flags(IBV_SEND_SIGNALED | (round % 2 == 0 ? IBV_SEND_INLINE : 0));
        write.getSgeMod(0).setAddr(client.region.getAddr() + 8 * round);
        write.getSgeMod(0).setLength(8);
        write.getRdmaMod().setRemote_addr(ends.server.region.getAddr() + 16 * round);
        post.execute();
        assertEquals(round, client.next().getWr_id());
      }
      assertCompleted(
          2, client.complete(request(IBV_WR_RDMA_READ, ends.server.region, client.part(512, 80))));
      for (int round = 1; round <= 4; round++) {
        assertEquals(-round, client.memory.getLong(512 + 16 * round));
      }

      assertFalse(post.free().isValid());
      write = post.getWrMod(0);
      assertEquals(4, write.getWr_id());
      assertEquals(IBV_SEND_SIGNALED | IBV_SEND_INLINE, write.getSend_flags());
      assertEquals(List.of(IBV_WR_RDMA_WRITE, 1), List.of(write.getOpcode(), write.getNum_sge()));
      assertEquals(client.region.getAddr() + 32, write.getSgeMod(0).getAddr());
      assertEquals(client.region.getLkey(), write.getSgeMod(0).getLkey());
      assertEquals(8, write.getSgeMod(0).getLength());
      assertEquals(ends.server.region.getAddr() + 64, write.getRdmaMod().getRemote_addr());
      assertEquals(ends.server.region.getRkey(), write.getRdmaMod().getRkey());
      assertFails(CLOSED, "prepared call", post::execute);
    }
  }

  @OnEveryDevice
  void aSendGathersAsManyElementsAsItsCountSaysAndNotifies(Device device) throws Exception {
    try (Ends ends = new Ends(device)) {
      DisniEnd client = ends.client;
      client.memory.put(0, pattern(64));
      ends.server.receive(9, ends.server.part(0, 64));
      ends.server.queue.reqNotification(false).free().execute();
      // The queue pair asked for no elements at all.
      IbvSendWR send =
          request(IBV_WR_SEND, client.part(0, 8), client.part(8, 9), client.part(0, 1));
      send.setNum_sge(2);
      assertCompleted(0, client.complete(send));
      assertTrue(ends.server.channel.getCqEvent(ends.server.queue, PATIENCE));
      assertEquals(0, ends.server.queue.ackEvents(1));
      IbvWC received = ends.server.next();
      assertCompleted(128, received);
      assertEquals(17, received.getByte_len());
      assertEquals(client.memory.slice(0, 17), ends.server.memory.slice(0, 17));
    }
  }

  @Test
  void ipv6ASourceAddressAndSignallingEveryRequestWork() throws Exception {
    Device device = Device.of("shm0", "::1");
    try (Ends ends = new Ends(device)) {
      RdmaCmId id = DisniEnd.on(device, DisniEnd::newId);
      id.resolveAddr(device.port(7), ends.listener.getSource(), PATIENCE);
      expect(id, RdmaCmEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED);
      id.resolveRoute(PATIENCE);
      expect(id, RdmaCmEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED);
      IbvQPInitAttr attribute = DisniEnd.attribute(ends.client.queue);
      attribute.setSq_sig_all((byte) 1);
      IbvQP queuePair = id.createQP(ends.client.domain, attribute);
      id.connect(new RdmaConnParam());
      RdmaCmId asking = expect(ends.listener, RDMA_CM_EVENT_CONNECT_REQUEST).getConnIdPriv();
      assertEquals(device.port(7), asking.getDestination());
      asking.createQP(ends.server.domain, DisniEnd.attribute(ends.server.queue));
      asking.accept(new RdmaConnParam());
      expect(id, RDMA_CM_EVENT_ESTABLISHED);
      queuePair.postSend(List.of(new IbvSendWR()), null).execute();
      assertCompleted(1, ends.client.next());
      asking.destroyEp();
      id.destroyEp();
    }
  }

  @Test
  void aSendWaitsForALateReceiveThoughNoRetryCountIsSet() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      ends.client.queuePair.postSend(List.of(request(IBV_WR_SEND)), null).execute();
      Thread.sleep(MOMENT);
      ends.server.receive(1);
      assertCompleted(0, ends.client.next());
    }
  }

  @OnEveryDevice
  void atomicsWorkWhereTheDeviceHasThem(Device device) throws Exception {
    try (Ends ends = new Ends(device)) {
      IbvSendWR atomic = request(IBV_WR_ATOMIC_FETCH_AND_ADD, ends.client.part(0, 8));
      atomic.getAtomic().setRemote_addr(ends.server.region.getAddr());
      atomic.getAtomic().setRkey(ends.server.region.getRkey());
      atomic.getAtomic().setCompare_add(5);
      if (!device.has(Capability.ATOMICS)) {
        assertThrows(IOException.class, () -> ends.client.complete(atomic));
        return;
      }
      assertCompleted(4, ends.client.complete(atomic));
      atomic.setOpcode(IBV_WR_ATOMIC_CMP_AND_SWP);
      atomic.getAtomic().setSwap(77);
      assertCompleted(3, ends.client.complete(atomic));
      assertEquals(5, ends.client.memory.getLong(0));
      assertEquals(77, ends.server.memory.getLong(0));
    }
  }

  @Test
  void immediateDataTravelsAsDisniWroteIt() throws Exception {
    Device device = Device.shm0();
    try (EventChannel events = EventChannel.createEventChannel();
        var listener = device.listen(events);
        DisniEnd disni =
            new DisniEnd(DisniEnd.resolve(device, listener.getSourceAddress()), OPEN)) {
      disni.id.connect(new RdmaConnParam());
      var asked = Fixtures.expect(events, ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST);
      try (End ours = new End(asked.getConnectionId())) {
        ours.id.accept(new ConnectionParameter());
        expect(disni.id, RDMA_CM_EVENT_ESTABLISHED);
        ours.queuePair.preparePostReceive(List.of(Fixtures.receiveInto())).executeOrThrow();
        IbvSendWR write = request(IBV_WR_RDMA_WRITE_WITH_IMM);
        write.setImm_data(0x01020304);
        assertCompleted(1, disni.complete(write));
        assertEquals(0x04030201, ours.outcome().getImmediateData());

        disni.receive(1);
        var answer = Fixtures.sendOf();
        answer.setOpcode(SendWorkRequest.Opcode.IBV_WR_SEND_WITH_IMM);
        answer.setImmediateData(0x04030201);
        ours.post(answer);
        IbvWC received = disni.next();
        assertEquals(
            List.of(0x01020304, 2), List.of(received.getImm_data(), received.getWc_flags()));
      }
    }
  }

  @OnEveryDevice
  void aRegionKeepsItsBufferUntilItIsDeregistered(Device device) throws Exception {
    try (Ends ends = new Ends(device)) {
      ByteBuffer fresh = ByteBuffer.allocateDirect(8).putLong(0, 42);
      Reference<ByteBuffer> buffer = new WeakReference<>(fresh);
      IbvMr region = ends.server.domain.regMr(fresh, OPEN).execute().free().getMr();
      fresh = null;
      collectGarbage();
      assertNotNull(buffer.get());
      assertCompleted(
          2, ends.client.complete(request(IBV_WR_RDMA_READ, region, ends.client.part(0, 8))));
      assertEquals(42, Long.reverseBytes(ends.client.memory.getLong(0)));
      region.deregMr().execute().free();
      collectGarbage();
      assertNull(buffer.get());
    }
  }

  @Test
  void memoryIsRegisteredByItsAddress() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      long address = MemoryUtils.getAddress(ends.server.memory) + 2048;
      IbvMr region = ends.server.domain.regMr(address, 100, OPEN).execute().getMr();
      assertCompleted(
          2, ends.client.complete(request(IBV_WR_RDMA_READ, region, ends.client.part(0, 100))));
      assertEquals(ByteBuffer.wrap(WELCOME, 0, 100), ends.client.memory.slice(0, 100));
      region.deregMr().execute();
      assertEquals(
          10,
          ends.client
              .complete(request(IBV_WR_RDMA_READ, region, ends.client.part(0, 1)))
              .getStatus());
    }
  }

  @Test
  void aReadOnlyViewIsRegisteredWithoutTheRightToWriteIt() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      IbvMr view =
          ends.server.domain.regMr(ends.server.memory.asReadOnlyBuffer(), OPEN).execute().getMr();
      DisniEnd client = ends.client;
      assertCompleted(2, client.complete(request(IBV_WR_RDMA_READ, view, client.part(0, 8))));
      assertEquals(
          10, client.complete(request(IBV_WR_RDMA_WRITE, view, client.part(0, 8))).getStatus());
      view.close();
    }
  }

  @Test
  void whatCannotBeDoneThrowsAndSaysWhy() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      DisniEnd end = ends.client;
      List<IbvSendWR> tooMany = Collections.nCopies(DisniEnd.DEPTH + 1, request(IBV_WR_SEND));
      assertFails(REQUEST, "full", end.queuePair.postSend(tooMany, null)::execute);
      assertFails(UNSUPPORTED, "opcode 9", () -> end.complete(request(9)));
      IbvSendWR miscounted = request(IBV_WR_SEND);
      miscounted.setNum_sge(1);
      assertFails(REQUEST, "num_sge is 1, with a list of 0", () -> end.complete(miscounted));
      assertFails(
          UNSUPPORTED, "RDMA_PS_TCP", () -> end.id.getCmChannel().createId(RdmaCm.RDMA_PS_UDP));
      assertFails(UNSUPPORTED, "prefetch", () -> end.region.expPrefetchMr(0, 1));
      assertThrows(IOException.class, end.domain.regMr(end.memory, 1 << 20)::execute);
      assertThrows(IOException.class, () -> end.id.getVerbs().createCQ(end.channel, -1, 0));
      assertEquals(-1, end.id.getVerbs().queryOdpSupport());
      IbvQPInitAttr attribute = DisniEnd.attribute(end.queue);
      attribute.setSrq(1);
      assertFails(UNSUPPORTED, "shared receive", () -> end.id.createQP(end.domain, attribute));
      attribute.setQp_type(IbvQP.IBV_QPT_UD);
      assertFails(UNSUPPORTED, "IBV_QPT_RC", () -> end.id.createQP(end.domain, attribute));
      RdmaConnParam wild = new RdmaConnParam();
      wild.setPrivate_data(16);
      wild.setPrivate_data_len((byte) 8);
      assertFails(SYSTEM, "8 bytes at 0x10 cannot be read", () -> end.id.connect(wild));
    }
  }

  @Test
  void eachResourceIsDestroyedOnceInAnyOrder() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      DisniEnd end = ends.client;
      List<Executable> teardown =
          List.of(
              end.domain::deallocPd,
              end.channel::destroyCompChannel,
              end.queue::destroyCQ,
              end.region.deregMr()::execute,
              end.id.getCmChannel()::destroyEventChannel,
              end.id::destroyQP,
              end.id::destroyId,
              ends.server.id::destroyEp);
      assertAll(teardown);
      teardown.forEach(again -> assertFails(CLOSED, "is closed", again));
      assertFalse(ends.server.queuePair.isOpen());
    }
  }

  @OnEveryDevice
  void aDestroyThatRacesCallsMakesThemThrow(Device device) throws Exception {
    for (int round = 0; round < (device.has(Capability.EMBEDDED) ? 20 : 2); round++) {
      try (Ends ends = new Ends(device)) {
        DisniEnd end = ends.client;
        IbvSendWR write = request(IBV_WR_RDMA_WRITE, ends.server.region, end.part(0, 4096));
        SVCPostSend post = end.queuePair.postSend(List.of(write), null);
        SVCPollCq poll = end.queue.poll(new IbvWC[1], 1);
        Stream<Executable> calls =
            Stream.of(
                () -> end.channel.getCqEvent(end.queue, -1),
                () -> end.id.getCmChannel().getCmEvent(-1),
                () -> {
                  post.execute();
                  while (poll.execute().getPolls() == 0) {
                    Thread.onSpinWait();
                  }
                });
        List<Future<IOException>> callers =
            calls.map(call -> inBackground(() -> repeatUntilItThrows(call))).toList();
        Thread.sleep(round % 5);
        end.close();
        for (Future<IOException> caller : callers) {
          assertNotNull(caller.get());
        }
      }
    }
  }

  private static IOException repeatUntilItThrows(Executable call) {
    return assertThrows(
        IOException.class,
        () -> {
          while (true) {
            call.execute();
          }
        });
  }

  @Test
  void anInterruptEndsOneWaitAsATimeoutDoesAndLaterOnesWait() throws Exception {
    try (Ends ends = new Ends(Device.shm0())) {
      Thread waiter = Thread.currentThread();
      inBackground(
          () -> {
            Thread.sleep(MOMENT);
            waiter.interrupt();
            return null;
          });
      assertNull(ends.client.id.getCmChannel().getCmEvent(-1));
      long start = System.nanoTime();
      assertFalse(ends.client.channel.getCqEvent(ends.client.queue, MOMENT));
      assertTrue(System.nanoTime() - start >= MOMENT * 1_000_000L);
      assertTrue(Thread.interrupted());
    }
  }
}
