package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.PreparedCall;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.RawMemory;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class BadInputTest {
  @OnEveryDevice
  void badArgumentsAreNamedAndHarmNothing(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        ConnectionId fresh = device.newId(pair.client.events)) {
      End end = pair.client;
      VerbsContext context = device.context();
      ByteBuffer readOnly = ByteBuffer.allocateDirect(8).asReadOnlyBuffer();
      assertInvalid("buffer is null", () -> end.domain.registerMemoryRegion(null, LOCAL));
      assertInvalid(
          "allocateDirect", () -> end.domain.registerMemoryRegion(ByteBuffer.allocate(8), LOCAL));
      assertInvalid("read-only", () -> end.domain.registerMemoryRegion(readOnly, LOCAL));
      assertTrue(
          end.domain
              .registerMemoryRegion(readOnly, IBV_ACCESS_REMOTE_READ)
              .executeOrThrow()
              .getMemoryRegion()
              .getBuffer()
              .isReadOnly());
      assertInvalid("local write", () -> end.blank(8, IBV_ACCESS_REMOTE_WRITE));
      assertInvalid("access", () -> end.blank(8, 1 << 30));
      assertInvalid("negative", () -> end.domain.allocateMemoryRegion(-1, LOCAL));
      assertThrows(Exception.class, () -> end.domain.allocateMemoryRegion(Long.MAX_VALUE, LOCAL));
      assertInvalid("region is null", () -> end.domain.deregisterMemoryRegion(null));
      assertInvalid("negative", () -> context.createCompletionQueue(null, -1, 0));
      assertInvalid("limit", () -> context.createCompletionQueue(null, Integer.MAX_VALUE, 0));
      assertInvalid(
          "is 3, outside the range from 0 to 2", () -> end.queue.pollCQ(completions(2), 3));
      assertInvalid("is -1", () -> end.queue.pollCQ(completions(2), -1));
      assertInvalid("completion 0", () -> end.queue.pollCQ(new WorkCompletion[1], 1));
      assertInvalid("null", () -> end.queue.pollCQ(null, 1));
      assertInvalid("list of requests", () -> end.queuePair.preparePostSend(null));
      assertInvalid(
          "a request", () -> end.queuePair.preparePostReceive(Collections.singletonList(null)));
      assertInvalid("negative", () -> new ScatterGatherElement().setLength(-1));
      assertInvalid("negative", () -> new QueuePairLimit().setMaxSendSge(-1));
      assertInvalid(
          "completion queue is null",
          () -> fresh.createQueuePair(end.domain, new QueuePairInitAttribute()));
      assertInvalid(
          "protection domain is null", () -> fresh.createQueuePair(null, completingOn(end.queue)));
      assertInvalid(
          "event channel is null", () -> ConnectionId.create(null, PortSpace.RDMA_PS_TCP));
      assertInvalid("destination is null", () -> fresh.resolveAddress(null, null, 1000));
      assertInvalid(
          "unknown host",
          () -> fresh.bindAddress(InetSocketAddress.createUnresolved("nowhere.invalid", 1)));
      assertInvalid("type of service", () -> fresh.setTypeOfService(256));
      assertFails(
          VerbsException.Kind.WRONG_STATE,
          "connect",
          () -> fresh.connect(new ConnectionParameter()));
      assertFails(
          VerbsException.Kind.UNSUPPORTED,
          "RDMA_PS_UDP",
          () -> ConnectionId.create(end.events, PortSpace.RDMA_PS_UDP));
      assertFails(VerbsException.Kind.NO_DEVICE, "shm0", () -> VerbsContext.open("mlx9_9"));
      assertEquals(
          98,
          assertFails(
                  VerbsException.Kind.SYSTEM,
                  "bind",
                  () -> fresh.bindAddress(pair.listener.getSourceAddress()))
              .getErrno());
      assertTrue(end.prepare().execute().isSuccess());
      pair.exchange();
    }
  }

  @OnEveryDevice
  void closedObjectsSaySo(Device device) throws Exception {
    Pair pair = new Pair(device);
    End end = pair.client;
    List<PreparedCall<?>> calls =
        List.of(
            end.prepare(sendOf()),
            end.queuePair.preparePostReceive(List.of(receiveInto())),
            end.queue.pollCQ(completions(1), 1),
            end.queue.requestNotifyCQ(false),
            end.domain.registerMemoryRegion(ByteBuffer.allocateDirect(8), LOCAL));
    pair.close();
    pair.close();
    List<Executable> uses =
        new ArrayList<>(
            List.of(
                () -> end.prepare(sendOf()),
                end.queuePair::query,
                () -> end.blank(8, LOCAL),
                () -> end.domain.allocateMemoryRegion(8, LOCAL),
                () -> end.queue.pollCQ(completions(1), 1),
                () -> end.channel.getCQEvent(-1),
                () -> end.events.getConnectionEvent(-1),
                () -> device.newId(end.events),
                () -> device.context().createCompletionQueue(end.channel, 1, 0),
                end.id::disconnect));
    calls.forEach(call -> uses.add(call::executeOrThrow));
    uses.forEach(use -> assertFails(VerbsException.Kind.CLOSED, "is closed", use));
    assertTrue(calls.stream().noneMatch(PreparedCall::isValid));
  }

  @Test
  void memoryWithoutAUsableAddressIsRefused() {
    assertInvalid("on the heap", () -> RawMemory.addressOf(ByteBuffer.allocate(1)));
    assertFails(
        VerbsException.Kind.SYSTEM, "cannot be read", () -> RawMemory.read(-1, new byte[2]));
  }
}
