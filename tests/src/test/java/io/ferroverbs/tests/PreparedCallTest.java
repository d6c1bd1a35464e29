package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_MW_BIND;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_ATOMIC;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_FENCE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_INLINE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SOLICITED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_SEND;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_SUCCESS;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.part;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.RefusedRequestException;
import com.ibm.net.rdma.jverbs.verbs.RequestNotifyCQMethod;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.lang.management.ManagementFactory;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class PreparedCallTest {
  @Test
  void theConstantsAreThoseOfJverbsAndC() {
    SendWorkRequest.Opcode[] first = Arrays.copyOf(SendWorkRequest.Opcode.values(), 3);
    assertEquals(List.of(IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_SEND), List.of(first));
    assertEquals(List.of(4, 0, 2), Stream.of(first).map(SendWorkRequest.Opcode::getValue).toList());
    assertEquals(
        List.of(1, 2, 4, 8),
        List.of(IBV_SEND_FENCE, IBV_SEND_SIGNALED, IBV_SEND_SOLICITED, IBV_SEND_INLINE));
    assertEquals(
        List.of(1, 2, 4, 8, 16),
        List.of(
            IBV_ACCESS_LOCAL_WRITE,
            IBV_ACCESS_REMOTE_WRITE,
            IBV_ACCESS_REMOTE_READ,
            IBV_ACCESS_REMOTE_ATOMIC,
            IBV_ACCESS_MW_BIND));
    assertEquals(
        List.of(0, 1, 2, 128),
        Stream.of(IBV_WC_SEND, IBV_WC_RDMA_WRITE, IBV_WC_RDMA_READ, IBV_WC_RECV)
            .map(WorkCompletion.Opcode::getValue)
            .toList());
    for (WorkCompletion.Status status : WorkCompletion.Status.values()) {
      assertEquals(status.ordinal(), status.getValue());
    }
  }

  @OnEveryDevice
  void aCallRunsAgainAndAgainWithTheContentsOfTheTime(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        Logged log = new Logged()) {
      MemoryRegion outbox = pair.client.blank(8, LOCAL);
      SendWorkRequest request = sendOf(whole(outbox));
      request.setWorkRequestId(5);
      List<SendWorkRequest> list = new LinkedList<>(List.of(request));
      PostSendMethod call = pair.client.queuePair.preparePostSend(list);
      request.setWorkRequestId(6);
      request.getSge(0).setLength(1);
      list.clear();
      assertTrue(call.isValid());
      MemoryRegion inbox = pair.server.expectMessage(8);
      pair.server.assertQuiet();

      for (long value = 1; value <= 3; value++) {
        outbox.getBuffer().putLong(value);
        assertSame(call, call.execute());
        assertTrue(call.isSuccess());
        assertEquals(5, pair.client.success().getWorkRequestId());
        assertEquals(8, pair.server.success().getByteLength());
        assertEquals(value, inbox.getBuffer().getLong());
        pair.server.post(receiveInto(whole(inbox)));
      }
      assertSame(call, call.free().free());
      assertTrue(call.isSuccess());
      assertFalse(call.isValid());
      assertFalse(call.execute().isSuccess());
      assertEquals(1, log.count("the prepared call is closed"));
      pair.server.assertQuiet();
    }
  }

  /** Runs with less direct memory than the calls would need if they were never reclaimed. */
  static final class Forgetful {
    private Forgetful() {}

    public static void main(String[] arguments) throws Exception {
      try (Pair pair = new Pair(Device.shm0())) {
        SendWorkRequest request = sendOf(whole(pair.client.blank(8, LOCAL)));
        for (int count = 0; count < 300_000; count++) {
          pair.client.prepare(request);
        }
        pair.exchange();
      }
    }
  }

  @Test
  @Tag("host")
  void callsThatAreNeverFreedAreCollected() throws Exception {
    try (Child child = Child.jvm("-XX:MaxDirectMemorySize=8m", "-Xmx32m", Forgetful.class)) {
      assertEquals("", child.finish(0));
    }
  }

  @OnEveryDevice
  void aRefusalNamesTheRequestAndTheReasonAndIsLoggedOnce(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        Logged log = new Logged()) {
      MemoryRegion local = pair.client.blank(8192, LOCAL);
      MemoryRegion target = pair.server.blank(8192, OPEN);
      QueuePairLimit granted = pair.client.queuePair.getCap();
      SendWorkRequest good = remote(IBV_WR_RDMA_WRITE, target, part(local, 0, 1));
      SendWorkRequest scattered = sendOf();
      scattered
          .getSgeList()
          .addAll(Collections.nCopies(granted.getMaxSendSge() + 1, part(local, 0, 1)));
      SendWorkRequest bulky = sendOf(part(local, 0, granted.getMaxInlineData() + 1));
      bulky.setSendFlags(IBV_SEND_INLINE);
      SendWorkRequest wild = sendOf(new ScatterGatherElement(8, 8, local.getLocalKey()));
      wild.setSendFlags(IBV_SEND_INLINE);

      Map<RefusedRequestException.Reason, SendWorkRequest> refused =
          Map.of(
              RefusedRequestException.Reason.TOO_MANY_ELEMENTS,
              scattered,
              RefusedRequestException.Reason.INLINE_TOO_LONG,
              bulky,
              RefusedRequestException.Reason.INLINE_UNREGISTERED,
              wild);
      for (var entry : refused.entrySet()) {
        PostSendMethod call = pair.client.prepare(good, entry.getValue(), good).execute().execute();
        assertFalse(call.isSuccess());
        assertEquals(entry.getKey(), call.getRefusal());
        assertEquals(1, call.getRefusedIndex());
        assertEquals(
            1, assertThrows(RefusedRequestException.class, call::executeOrThrow).getIndex());
        assertTrue(call.setRequestCount(1).execute().isSuccess());
        assertNull(call.getFailure());
        for (int count = 0; count < 4; count++) {
          pair.client.success();
        }
      }
      pair.client.assertQuiet();
      assertEquals(3, log.count(device + " refused request 1 of the list"));
    }
  }

  @OnEveryDevice
  void aPostAndAPollInOneCallHaveAnOutcomeEach(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        Logged log = new Logged()) {
      WorkCompletion[] polled = completions(4);
      PollCQMethod poll = pair.server.queue.pollCQ(polled, 4);
      ReceiveWorkRequest receive = receiveInto(whole(pair.server.blank(8, LOCAL)));
      receive.setWorkRequestId(7);
      PostReceiveMethod post = pair.server.queuePair.preparePostReceive(List.of(receive));
      assertTrue(post.executeAndPoll(poll).isSuccess() && poll.isSuccess());
      assertEquals(0, poll.getPolls());

      pair.client.run(sendOf());
      eventually(() -> post.executeAndPoll(poll) == post && poll.getPolls() == 1);
      assertEquals(7, polled[0].getWorkRequestId());

      SendWorkRequest wild = sendOf(new ScatterGatherElement(8, 8, 0));
      wild.setSendFlags(IBV_SEND_INLINE);
      PostSendMethod refused = pair.server.prepare(wild);
      pair.client.run(sendOf());
      eventually(() -> !refused.executeAndPoll(poll).isSuccess() && poll.getPolls() == 1);

      pair.server.queue.close();
      assertTrue(pair.client.prepare(sendOf()).executeAndPoll(poll).isSuccess());
      assertEquals(VerbsException.Kind.CLOSED, poll.getFailure().getKind());
      assertEquals(1, log.count("the completion queue is closed"));
    }
  }

  @OnEveryDevice
  void aFreedCallLeavesItsSuccessorAlone(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        Logged log = new Logged()) {
      MemoryRegion target = pair.server.blank(8, OPEN);
      MemoryRegion source = pair.client.filled(pattern(8), LOCAL);
      PostSendMethod freed = pair.client.prepare(sendOf(part(source, 0, 1))).free();
      PostSendMethod next = pair.client.prepare(remote(IBV_WR_RDMA_WRITE, target, whole(source)));
      assertThrows(IllegalStateException.class, () -> freed.setLength(0, 0, 1));
      assertFalse(freed.free().execute().isSuccess());
      assertEquals(1, log.count("the prepared call is closed"));
      pair.client.prepare(sendOf(part(source, 0, 1)));

      next.executeOrThrow();
      pair.client.success();
      pair.place(remote(IBV_WR_RDMA_WRITE, target));
      assertArrayEquals(pattern(8), contents(target));
    }
  }

  @OnEveryDevice
  void aFullQueueAndAnUnconnectedOneRefuse(Device device) throws Exception {
    try (EventChannel events = EventChannel.createEventChannel();
        End end = new End(device.resolve(events, null, device.port(7471)))) {
      RefusedRequestException early =
          assertThrows(RefusedRequestException.class, () -> end.post(sendOf()));
      assertEquals(RefusedRequestException.Reason.WRONG_STATE, early.getReason());

      int depth = end.queuePair.getCap().getMaxReceiveWorkRequest();
      ReceiveWorkRequest receive = receiveInto(whole(end.blank(8, LOCAL)));
      PostReceiveMethod flood =
          end.queuePair.preparePostReceive(Collections.nCopies(2 * depth + 1, receive));
      RefusedRequestException full =
          assertThrows(RefusedRequestException.class, flood::executeOrThrow);
      assertEquals(RefusedRequestException.Reason.QUEUE_FULL, full.getReason());
      // Soft-iWARP grants more than it reports.
      assertTrue(
          full.getIndex() == depth || device.is("siw") && full.getIndex() > depth,
          full.getMessage());
    }
  }

  @OnEveryDevice
  void aCallIsChangedInPlace(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion first = pair.client.filled(pattern(16), LOCAL);
      MemoryRegion second = pair.client.blank(16, LOCAL);
      MemoryRegion target = pair.server.blank(16, OPEN);
      PostSendMethod call =
          pair.client.prepare(sendOf(whole(first)), sendOf(whole(first)), sendOf());
      call.setOpcode(0, IBV_WR_RDMA_WRITE)
          .setSendFlags(0, 0)
          .setOpcode(1, IBV_WR_RDMA_READ)
          .setWorkRequestId(1, 77);
      call.setAddress(1, 0, second.getAddress() + 4)
          .setLength(1, 0, 12)
          .setLocalKey(1, 0, second.getLocalKey());
      for (int request = 0; request < 2; request++) {
        call.setRemoteAddress(request, target.getAddress())
            .setRemoteKey(request, target.getRemoteKey());
      }
      call.setRequestCount(0).executeOrThrow().setRequestCount(2).executeOrThrow();
      assertEquals(77, pair.client.success().getWorkRequestId());
      assertEquals(ByteBuffer.wrap(pattern(16), 0, 12), second.getBuffer(4, 12));
      pair.client.assertQuiet();

      PostReceiveMethod receive =
          pair.server.queuePair.preparePostReceive(List.of(receiveInto(whole(target))));
      receive.setWorkRequestId(0, 9).executeOrThrow();
      call.setRequestCount(3).executeOrThrow();
      assertEquals(9, pair.server.success().getWorkRequestId());

      assertInvalid("request's position is 3", () -> call.setWorkRequestId(3, 0));
      assertInvalid("element's position", () -> call.setLength(2, 0, 1));
      assertInvalid("negative", () -> call.setLength(0, 0, -1));
      assertInvalid("number of requests", () -> call.setRequestCount(4));
    }
  }

  @OnEveryDevice
  @Tag("host")
  void postingAndPollingAllocateNothing(Device device) throws Exception {
    var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
    try (Pair pair = new Pair(device)) {
      PostSendMethod send = pair.client.prepare(sendOf(whole(pair.client.blank(8, LOCAL))));
      PostReceiveMethod receive =
          pair.server.queuePair.preparePostReceive(
              List.of(receiveInto(whole(pair.server.blank(8, LOCAL)))));
      WorkCompletion[] polled = completions(1);
      PollCQMethod[] polls = {
        pair.server.queue.pollCQ(polled, 1), pair.client.queue.pollCQ(polled, 1)
      };
      RequestNotifyCQMethod arm = pair.client.queue.requestNotifyCQ(true);
      // Compiling a method can allocate once, so the test asks for one clean round of several.
      long least = Long.MAX_VALUE;
      for (int round = 0; round < 5; round++) {
        long before = threads.getCurrentThreadAllocatedBytes();
        for (int count = 0; count < 5_000; count++) {
          receive.executeOrThrow();
          arm.executeOrThrow();
          send.setWorkRequestId(0, count).execute();
          for (PollCQMethod poll : polls) {
            while (poll.execute().getPolls() == 0) {
              Thread.onSpinWait();
            }
            assertSame(IBV_WC_SUCCESS, polled[0].getStatus());
          }
        }
        least = Math.min(least, threads.getCurrentThreadAllocatedBytes() - before);
      }
      assertEquals(0, least);
    }
  }
}
