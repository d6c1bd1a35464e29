package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.AsyncEvent.EventType.IBV_EVENT_CQ_ERR;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SOLICITED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_SUCCESS;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expectAsync;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.nextOn;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.RequestNotifyCQMethod;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Future;
import java.util.stream.Stream;

class CompletionTest {
  @OnEveryDevice
  void aPollUpdatesTheCallersObjectsAndOnlyThoseThatItFills(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      WorkCompletion[] array = completions(4);
      WorkCompletion first = array[0];
      PollCQMethod poll = pair.client.queue.pollCQ(array, 4);
      assertTrue(poll.execute().isSuccess());
      assertEquals(0, poll.getPolls());

      PostSendMethod write =
          pair.client.prepare(
              remote(
                  IBV_WR_RDMA_WRITE,
                  pair.server.blank(1, OPEN),
                  whole(pair.client.blank(1, LOCAL))));
      write.setWorkRequestId(0, 1).executeOrThrow().setWorkRequestId(0, 2).executeOrThrow();
      Thread.sleep(4 * MOMENT);
      assertEquals(2, poll.execute().getPolls());
      WorkCompletion kept = first.clone();
      write.setWorkRequestId(0, 3).executeOrThrow();
      eventually(() -> poll.execute().getPolls() == 1);
      assertEquals(0, poll.execute().getPolls());
      assertEquals(
          List.of(1L, 3L, 2L),
          Stream.of(kept, first, array[1]).map(WorkCompletion::getWorkRequestId).toList());
      assertTrue(Stream.of(array).allMatch(completion -> completion.getStatus() == IBV_WC_SUCCESS));
    }
  }

  @OnEveryDevice
  void twoThreadsShareAQueuePairAndAnArrayWithQueuesFilledToTheBrim(Device device)
      throws Exception {
    int messages = device.has(DeviceAttribute.Capability.EMBEDDED) ? 50 * End.DEPTH : 3 * End.DEPTH;
    End.Setup exactQueues =
        (domain, attribute) -> {
          CompletionChannel neverArmed = attribute.getSendCompletionQueue().getChannel();
          attribute.setSendCompletionQueue(
              device.context().createCompletionQueue(neverArmed, End.DEPTH, 0));
          attribute.setReceiveCompletionQueue(
              device.context().createCompletionQueue(neverArmed, End.DEPTH, 0));
        };
    try (Pair pair = new Pair(device, exactQueues)) {
      CyclicBarrier round = new CyclicBarrier(4);
      List<Future<Integer>> threads = new ArrayList<>();
      for (End end : List.of(pair.client, pair.server)) {
        WorkCompletion[] shared = completions(End.DEPTH);
        ScatterGatherElement element = whole(end.blank(8, LOCAL));
        PostReceiveMethod receives =
            end.queuePair.preparePostReceive(Collections.nCopies(End.DEPTH, receiveInto(element)));
        PostSendMethod sends =
            end.queuePair.preparePostSend(Collections.nCopies(End.DEPTH, sendOf(element)));
        for (boolean sending : new boolean[] {false, true}) {
          CompletionQueue queue =
              sending
                  ? end.queuePair.getSendCompletionQueue()
                  : end.queuePair.getReceiveCompletionQueue();
          PollCQMethod poll = queue.pollCQ(shared, End.DEPTH);
          threads.add(
              inBackground(
                  () -> {
                    int done = 0;
                    while (done < messages) {
                      if (!sending) {
                        receives.executeOrThrow();
                      }
                      round.await();
                      if (sending) {
                        sends.executeOrThrow();
                      }
                      for (int goal = done + End.DEPTH; done < goal; Thread.yield()) {
                        done += poll.executeOrThrow().getPolls();
                        shared[0].check();
                      }
                    }
                    return done;
                  }));
        }
      }
      for (Future<Integer> thread : threads) {
        assertEquals(messages, thread.get());
      }
    }
  }

  @OnEveryDevice
  void aChannelReportsOnlyWhatWasAskedForOnceForEachRequest(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      End server = pair.server;
      pair.exchange();
      assertFalse(server.channel.getCQEvent(MOMENT));
      RequestNotifyCQMethod arm = server.queue.requestNotifyCQ(false).executeOrThrow();
      for (int round = 0; round < 3; round++) {
        server.expectMessage(1);
        pair.client.run(sendOf());
        assertTrue(server.channel.getCQEvent(-1));
        server.channel.ackCQEvents(server.queue, 1);
        assertFalse(server.channel.getCQEvent(0));
        arm.executeOrThrow();
        server.success();
      }
      pair.exchange();
      assertSame(server.queue, server.channel.getNotifiedQueue(PATIENCE));
      // This one is never taken, and must not hold the close up.
      arm.executeOrThrow();
      pair.exchange();
    }
  }

  @OnEveryDevice
  void aQueueMayBeArmedBeforeItsQueuePairExists(Device device) throws Exception {
    try (Pair pair =
        new Pair(
            device,
            (domain, attribute) ->
                attribute.getSendCompletionQueue().requestNotifyCQ(false).executeOrThrow())) {
      pair.server.expectMessage(1);
      pair.client.post(sendOf());
      assertTrue(pair.server.channel.getCQEvent(PATIENCE));
    }
  }

  @OnEveryDevice
  void solicitedOnlyPassesOverPlainMessages(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      pair.server.queue.requestNotifyCQ(true).executeOrThrow();
      pair.exchange();
      assertFalse(pair.server.channel.getCQEvent(MOMENT));
      pair.server.expectMessage(1);
      pair.client.prepare(sendOf()).setSendFlags(0, IBV_SEND_SOLICITED).executeOrThrow();
      // Soft-iWARP never passes the flag on.
      assertEquals(
          !device.is("siw"), pair.server.channel.getCQEvent(device.is("siw") ? MOMENT : PATIENCE));
    }
  }

  @OnEveryDevice
  void queuePairsOnOneQueueAreToldApartByNumber(Device device) throws Exception {
    try (CompletionQueue shared = device.context().createCompletionQueue(null, 16, 0);
        Pair pair =
            new Pair(device, (domain, attribute) -> attribute.setReceiveCompletionQueue(shared))) {
      for (End[] ends : new End[][] {{pair.client, pair.server}, {pair.server, pair.client}}) {
        ends[1].expectMessage(1);
        ends[0].run(sendOf());
        assertEquals(ends[1].queuePair.getQueuePairNum(), nextOn(shared).getQueuePairNum());
      }
      assertNotEquals(
          pair.client.queuePair.getQueuePairNum(), pair.server.queuePair.getQueuePairNum());
    }
  }

  @OnEveryDevice
  void anOverflowRaisesAnEventAndFailsThePoll(Device device) throws Exception {
    try (CompletionQueue small = device.context().createCompletionQueue(null, 2, 0);
        Pair pair =
            new Pair(device, (domain, attribute) -> attribute.setSendCompletionQueue(small))) {
      SendWorkRequest write =
          remote(IBV_WR_RDMA_WRITE, pair.server.blank(1, OPEN), whole(pair.client.blank(1, LOCAL)));
      pair.client.queuePair.preparePostSend(Collections.nCopies(40, write)).executeOrThrow();
      assertEquals(
          IBV_EVENT_CQ_ERR,
          expectAsync(device.context(), event -> event.getCompletionQueue() == small)
              .getEventType());
      PollCQMethod poll = small.pollCQ(completions(40), 40);
      assertFails(
          VerbsException.Kind.OVERFLOW, "overflowed", () -> poll.executeOrThrow().executeOrThrow());
    }
  }
}
