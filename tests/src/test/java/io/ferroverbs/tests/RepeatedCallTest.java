package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.RefusedRequestException.Reason.INLINE_UNREGISTERED;
import static com.ibm.net.rdma.jverbs.verbs.RefusedRequestException.Reason.MALFORMED;
import static com.ibm.net.rdma.jverbs.verbs.RefusedRequestException.Reason.QUEUE_FULL;
import static com.ibm.net.rdma.jverbs.verbs.RefusedRequestException.Reason.TOO_MANY_ELEMENTS;
import static com.ibm.net.rdma.jverbs.verbs.RefusedRequestException.Reason.UNSUPPORTED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_INLINE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_ATOMIC_CMP_AND_SWP;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;

/** A prepared call that has run is checked again only after a change. No change may slip past. */
class RepeatedCallTest {
  private static final int INLINE = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
  private static final long UNMAPPED = 8;

  private static Pair inlining(Device device) throws Exception {
    return new Pair(device, (domain, attribute) -> attribute.getCap().setMaxInlineData(32));
  }

  /** A write of 16 bytes that has run twice. */
  private static PostSendMethod repeated(Pair pair) throws Exception {
    MemoryRegion from = pair.client.filled(pattern(16), LOCAL);
    PostSendMethod call =
        pair.client.prepare(remote(IBV_WR_RDMA_WRITE, pair.server.blank(16, OPEN), whole(from)));
    for (int run = 0; run < 2; run++) {
      call.executeOrThrow();
      pair.client.success();
    }
    return call;
  }

  @OnEveryDevice
  void theInlineFlagChangesInPlace(Device device) throws Exception {
    try (Pair pair = inlining(device)) {
      PostSendMethod call = repeated(pair).setOpcode(0, SendWorkRequest.Opcode.IBV_WR_SEND);
      int key = call.getLocalKey(0, 0);
      // Only an inline request needs no key.
      for (boolean isInline : new boolean[] {false, true, true, false, false, true}) {
        MemoryRegion inbox = pair.server.expectMessage(16);
        call.setSendFlags(0, isInline ? INLINE : IBV_SEND_SIGNALED);
        call.setLocalKey(0, 0, isInline ? 0 : key).executeOrThrow();
        pair.client.success();
        pair.server.success();
        assertArrayEquals(pattern(16), contents(inbox));
      }
      assertEquals(INLINE_UNREGISTERED, call.setAddress(0, 0, UNMAPPED).execute().getRefusal());
    }
  }

  @OnEveryDevice
  void aChangeThatMakesARequestWrongIsRefused(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      assertEquals(MALFORMED, repeated(pair).setSendFlags(0, 1 << 20).execute().getRefusal());
      assertEquals(
          device.has(DeviceAttribute.Capability.ATOMICS) ? MALFORMED : UNSUPPORTED,
          repeated(pair).setOpcode(0, IBV_WR_ATOMIC_CMP_AND_SWP).execute().getRefusal());
      pair.client.assertQuiet();
    }
  }

  @OnEveryDevice
  void aNewCallIsCheckedThoughOneLikeItHasRun(Device device) throws Exception {
    try (Pair pair = inlining(device)) {
      repeated(pair).free();
      MemoryRegion to = pair.server.blank(16, OPEN);
      ScatterGatherElement own = whole(pair.client.filled(pattern(16), LOCAL));
      SendWorkRequest wide = remote(IBV_WR_RDMA_WRITE, to, own);
      wide.getSgeList().addAll(Collections.nCopies(64, own));
      assertEquals(TOO_MANY_ELEMENTS, pair.client.prepare(wide).execute().getRefusal());
      SendWorkRequest wild =
          remote(IBV_WR_RDMA_WRITE, to, new ScatterGatherElement(UNMAPPED, 8, 0));
      wild.setSendFlags(INLINE);
      assertEquals(INLINE_UNREGISTERED, pair.client.prepare(wild).execute().getRefusal());

      // What has run is a write, so it says nothing of the opcode that the call began with.
      SendWorkRequest atomic = remote(IBV_WR_ATOMIC_CMP_AND_SWP, to, own);
      pair.client.prepare(atomic).setOpcode(0, IBV_WR_RDMA_WRITE).executeOrThrow();
      pair.client.success();
      assertArrayEquals(pattern(16), contents(to));
      assertNotNull(pair.client.prepare(atomic).execute().getRefusal());
    }
  }

  @OnEveryDevice
  void aFullQueueNamesTheRequestThatItHasRefused(Device device) throws Exception {
    // Soft-iWARP rounds any other depth up to a power of two, and does not report that.
    try (Pair pair = new Pair(device, (domain, it) -> it.getCap().setMaxReceiveWorkRequest(128))) {
      int depth = pair.server.queuePair.getCap().getMaxReceiveWorkRequest();
      ReceiveWorkRequest receive = receiveInto(whole(pair.server.blank(8, LOCAL)));
      PostReceiveMethod call =
          pair.server.queuePair.preparePostReceive(Collections.nCopies(depth - 2, receive));
      call.executeOrThrow().execute();
      assertEquals(List.of(QUEUE_FULL, 2), List.of(call.getRefusal(), call.getRefusedIndex()));
      pair.server.queuePair.close();
      assertEquals(VerbsException.Kind.CLOSED, call.execute().getFailure().getKind());
    }
  }

  @OnEveryDevice
  void aRacingSetterCannotHaveAWildAddressCopied(Device device) throws Exception {
    try (Pair pair = inlining(device)) {
      PostSendMethod call = repeated(pair).setAddress(0, 0, UNMAPPED);
      PollCQMethod poll = pair.client.queue.pollCQ(completions(End.DEPTH), End.DEPTH);
      AtomicBoolean isOver = new AtomicBoolean();
      CompletableFuture<Void> setter =
          CompletableFuture.runAsync(
              () -> {
                for (int turn = 0; !isOver.get(); turn++) {
                  call.setSendFlags(0, turn % 2 == 0 ? INLINE : IBV_SEND_SIGNALED);
                }
              });
      try {
        int refused = 0;
        for (int run = 0; run < 20_000 || refused == 0; run++) {
          refused += call.executeAndPoll(poll).getRefusal() == INLINE_UNREGISTERED ? 1 : 0;
        }
      } finally {
        isOver.set(true);
      }
      setter.get();
      assertTrue(poll.isSuccess());
    }
  }

  @OnEveryDevice
  void gettersShowWhatWasPreparedAndWhatWasSet(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      SendWorkRequest request =
          sendOf(new ScatterGatherElement(1, 2, 3), new ScatterGatherElement(4, 5, 6));
      request.setWorkRequestId(7);
      request.setOpcode(IBV_WR_ATOMIC_CMP_AND_SWP);
      request.setSendFlags(INLINE);
      request.setImmediateData(8);
      request.getRdma().setRemoteAddress(9);
      request.getRdma().setRemoteKey(10);
      request.setCompareAdd(-11);
      request.setSwap(12);
      PostSendMethod call = pair.client.prepare(sendOf(), request);
      assertEquals(
          "2 4 5 6 7 IBV_WR_ATOMIC_CMP_AND_SWP " + INLINE + " 8 9 10 -11 12", describe(call));
      call.setOpcode(1, IBV_WR_RDMA_WRITE)
          .setSendFlags(1, 0)
          .setLength(1, 1, 50)
          .setRemoteKey(1, 100);
      assertEquals("2 4 50 6 7 IBV_WR_RDMA_WRITE 0 8 9 100 -11 12", describe(call));
      assertInvalid("element's position", () -> call.getLength(0, 0));
      assertThrows(IllegalStateException.class, () -> call.getAddressHandle(0));
      assertThrows(IllegalStateException.class, () -> call.free().getOpcode(0));
    }
  }

  private static String describe(PostSendMethod call) {
    return "%s %s %s %s %s %s %s %s %s %s %s %s"
        .formatted(
            call.getSgeCount(1),
            call.getAddress(1, 1),
            call.getLength(1, 1),
            call.getLocalKey(1, 1),
            call.getWorkRequestId(1),
            call.getOpcode(1),
            call.getSendFlags(1),
            call.getImmediateData(1),
            call.getRemoteAddress(1),
            call.getRemoteKey(1),
            call.getCompareAdd(1),
            call.getSwap(1));
  }

  @OnEveryDevice
  void aRequestThatLiesAboutItsElementsIsRefused(Device device) throws Exception {
    SendWorkRequest liar =
        new SendWorkRequest() {
          @Override
          public int getSgeCount() {
            return -8;
          }
        };
    try (Pair pair = new Pair(device)) {
      assertInvalid("negative", () -> pair.client.prepare(liar));
    }
  }
}
