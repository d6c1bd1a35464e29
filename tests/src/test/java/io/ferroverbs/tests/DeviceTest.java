package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_ERR;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_INIT;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_RESET;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_RTR;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_RTS;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_SQD;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.holding;
import static io.ferroverbs.tests.Fixtures.nextOn;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.AddressAttribute;
import com.ibm.net.rdma.jverbs.verbs.AddressHandle;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PortAttribute;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Locale;
import org.junit.jupiter.api.Test;

class DeviceTest {
  @OnEveryDevice
  void aDeviceDescribesItself(Device device) throws Exception {
    VerbsContext context = device.context();
    assertTrue(VerbsContext.getDeviceNames().contains(context.getDeviceName()));
    assertSame(context, VerbsContext.open(" " + context.getDeviceName().toUpperCase(Locale.ROOT)));
    DeviceAttribute attribute = context.queryDevice();
    assertTrue(
        attribute.getCapabilities().contains(DeviceAttribute.Capability.SHARED_RECEIVE_QUEUE));
    assertEquals(
        device.has(DeviceAttribute.Capability.OWN_PORT_SPACE),
        attribute.getTransport() == DeviceAttribute.Transport.IBV_TRANSPORT_IB);
    assertTrue(
        attribute.getMaxQpRdAtom() > 0
            && attribute.getMaxQpInitRdAtom() > 0
            && attribute.getMaxWorkRequest() >= 400);
    assertEquals(PortAttribute.State.IBV_PORT_ACTIVE, context.queryPort(1).getState());
    assertEquals(16, context.queryGid(1, 0).length);
    assertInvalid("port", () -> context.queryPort(attribute.getPortCount() + 1));
    context.createCompletionQueue(null, 1, attribute.getCompletionVectors() - 1).close();
    assertInvalid(
        "vector", () -> context.createCompletionQueue(null, 1, attribute.getCompletionVectors()));
  }

  @OnEveryDevice
  void untouchedLimitsGiveAWorkingQueuePair(Device device) throws Exception {
    try (Pair pair =
        new Pair(device, (domain, attribute) -> attribute.setCap(new QueuePairLimit()))) {
      QueuePairLimit granted = pair.client.queuePair.getCap();
      assertTrue(
          granted.getMaxSendWorkRequest() >= 400 && granted.getMaxReceiveWorkRequest() >= 400);
      assertTrue(
          granted.getMaxSendSge() >= Math.min(10, device.context().queryDevice().getMaxSge()));
      pair.exchange();
    }
  }

  @OnEveryDevice
  void queuePairsAreConnectedByHand(Device device) throws Exception {
    try (ProtectionDomain domain = device.context().allocProtectionDomain();
        CompletionQueue queue = device.context().createCompletionQueue(null, 8, 0)) {
      if (!device.has(DeviceAttribute.Capability.MANUAL_CONNECTION)) {
        device.assertUnsupported(() -> domain.createQueuePair(completingOn(queue)));
        return;
      }
      try (QueuePair one = domain.createQueuePair(completingOn(queue));
          QueuePair other = domain.createQueuePair(completingOn(queue))) {
        assertEquals(IBV_QPS_RESET, one.query().getState());
        assertInvalid(
            "lacks access, partition index, port",
            () -> one.modify(QueuePairAttribute.toState(IBV_QPS_INIT)));
        assertInvalid(
            "timeout", () -> one.modify(QueuePairAttribute.toInit(1, OPEN).setTimeout(3)));
        for (QueuePair[] ends : new QueuePair[][] {{one, other}, {other, one}}) {
          ends[0].modify(QueuePairAttribute.toInit(1, OPEN));
          ends[0].modify(
              QueuePairAttribute.toReadyToReceive(
                  device.ownAddress(), ends[1].getQueuePairNum(), 5));
          ends[0].modify(QueuePairAttribute.toReadyToSend(5));
        }
        QueuePairAttribute found = one.query();
        assertEquals(
            List.of(IBV_QPS_RTS, other.getQueuePairNum(), 7, PortAttribute.Mtu.IBV_MTU_1024),
            List.of(
                found.getState(),
                found.getDestinationQueuePairNum(),
                found.getRnrRetryCount(),
                found.getPathMtu()));
        assertArrayEquals(
            device.ownAddress().getDestinationGid(), found.getAddress().getDestinationGid());

        MemoryRegion target = holding(domain, new byte[8], OPEN);
        one.preparePostSend(
                List.of(
                    remote(IBV_WR_RDMA_WRITE, target, whole(holding(domain, pattern(8), LOCAL)))))
            .executeOrThrow();
        nextOn(queue).check();
        assertArrayEquals(pattern(8), contents(target));
        for (QueuePair.State state :
            List.of(IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR, IBV_QPS_RESET)) {
          one.modify(QueuePairAttribute.toState(state));
          // A queue pair leaves the drained state only once the draining is over.
          Thread.sleep(state == IBV_QPS_SQD ? MOMENT : 0);
          assertEquals(state, one.query().getState());
        }
      }
    }
  }

  @OnEveryDevice
  void aDatagramReachesTheQueuePairThatItNames(Device device) throws Exception {
    try (ProtectionDomain domain = device.context().allocProtectionDomain();
        CompletionQueue queue = device.context().createCompletionQueue(null, 8, 0)) {
      QueuePairInitAttribute attribute = completingOn(queue);
      attribute.setQueuePairType(QueuePair.Type.IBV_QPT_UD);
      if (!device.has(DeviceAttribute.Capability.DATAGRAMS)) {
        device.assertUnsupported(() -> domain.createQueuePair(attribute));
        device.assertUnsupported(() -> domain.createAddressHandle(new AddressAttribute(1, 1)));
        return;
      }
      try (QueuePair self = domain.createQueuePair(attribute)) {
        self.modify(QueuePairAttribute.toDatagramInit(1, 0x1111));
        self.modify(QueuePairAttribute.toState(IBV_QPS_RTR));
        self.modify(QueuePairAttribute.toState(IBV_QPS_RTS).setSendPsn(0));
        MemoryRegion inbox = holding(domain, new byte[48], LOCAL);
        self.preparePostReceive(List.of(receiveInto(whole(inbox)))).executeOrThrow();
        SendWorkRequest datagram = sendOf(whole(holding(domain, pattern(8), LOCAL)));
        assertInvalid("address handle is null", () -> self.preparePostSend(List.of(datagram)));
        AddressHandle port = domain.createAddressHandle(device.ownAddress());
        datagram.setDestination(port, self.getQueuePairNum(), 0x1111);
        PostSendMethod call =
            self.preparePostSend(List.of(datagram)).setSendFlags(0, 0).executeOrThrow();
        assertEquals(
            List.of(port, self.getQueuePairNum(), 0x1111),
            List.of(
                call.getAddressHandle(0),
                call.getRemoteQueuePairNum(0),
                call.getRemoteQueueKey(0)));
        WorkCompletion received = nextOn(queue);
        assertEquals(
            List.of(48, self.getQueuePairNum()),
            List.of(received.getByteLength(), received.getSrcQueuePair()));
        assertEquals(ByteBuffer.wrap(pattern(8)), inbox.getBuffer(40, 8));
        port.close();
        assertFails(VerbsException.Kind.CLOSED, "address handle", call::executeOrThrow);
      }
    }
  }

  @Test
  void nativeEventsReachTheSystemLogger() throws Exception {
    try (Logged log = new Logged();
        Pair pair = new Pair(Device.shm0())) {
      pair.client.post(
          remote(
              IBV_WR_RDMA_READ, pair.server.blank(8, LOCAL), whole(pair.client.blank(8, LOCAL))));
      eventually(() -> log.count("queue pair " + pair.server.queuePair.getQueuePairNum()) > 0);
    }
  }
}
