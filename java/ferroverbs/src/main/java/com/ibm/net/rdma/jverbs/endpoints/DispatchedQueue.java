package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.RefusedRequestException;
import com.ibm.net.rdma.jverbs.verbs.RequestNotifyCQMethod;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.internal.Log;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.Arrays;
import java.util.Map;
import java.util.TreeMap;

/** A completion queue, and the endpoints that its completions go to. One thread polls it. */
final class DispatchedQueue {
  private static final int BATCH = 32;

  /** Replaced on every change, so that a dispatch takes no lock and boxes no number. */
  private record Members(int[] numbers, RdmaActiveEndpoint[] endpoints) {}

  final CompletionQueue queue;
  private final WorkCompletion[] completions = new WorkCompletion[BATCH];
  private final PollCQMethod poll;
  private final RequestNotifyCQMethod arm;
  private final Map<Integer, RdmaActiveEndpoint> byNumber = new TreeMap<>();
  private volatile Members members = new Members(new int[0], new RdmaActiveEndpoint[0]);
  private int reserved;

  DispatchedQueue(CompletionQueue queue) throws IOException {
    this.queue = queue;
    Arrays.setAll(completions, index -> new WorkCompletion());
    poll = queue.pollCQ(completions, BATCH);
    arm = queue.requestNotifyCQ(false);
  }

  synchronized boolean reserve(int entries) {
    boolean fits = entries <= queue.getMaxEventEntries() - reserved;
    reserved += fits ? entries : 0;
    return fits;
  }

  synchronized void unreserve(int entries) {
    reserved -= entries;
  }

  synchronized void add(int queuePair, RdmaActiveEndpoint endpoint) {
    byNumber.put(queuePair, endpoint);
    publish();
  }

  /** An adapter may have given the number to another endpoint already. */
  synchronized void remove(int queuePair, RdmaActiveEndpoint endpoint) {
    byNumber.remove(queuePair, endpoint);
    publish();
  }

  private void publish() {
    int[] numbers = byNumber.keySet().stream().mapToInt(Integer::intValue).toArray();
    members = new Members(numbers, byNumber.values().toArray(RdmaActiveEndpoint[]::new));
  }

  void arm() throws IOException {
    arm.executeOrThrow();
  }

  /** Delivers one batch, and tells whether there was any. */
  boolean dispatch() throws IOException {
    int count = poll.executeOrThrow().getPolls();
    for (int index = 0; index < count; index++) {
      Members now = members;
      int found = Arrays.binarySearch(now.numbers(), completions[index].getQueuePairNum());
      if (found >= 0) {
        deliver(now.endpoints()[found], completions[index]);
      }
    }
    return count > 0;
  }

  private static void deliver(RdmaActiveEndpoint endpoint, WorkCompletion completion) {
    try {
      endpoint.dispatchCqEvent(completion);
    } catch (Throwable failure) {
      // A handler that posts again fails when another thread has just closed its endpoint. And a
      // failed attempt to connect flushes, ahead of the event that names its cause.
      boolean isFlushed = completion.getStatus() == WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR;
      // Some adapters refuse such a post once the peer has left, whose last messages must still
      // come.
      boolean isLate =
          failure instanceof RefusedRequestException refused
              && refused.getReason() == RefusedRequestException.Reason.ENDED;
      if (!endpoint.isClosed() && !isLate && !(isFlushed && endpoint.isConnecting())) {
        Log.LOGGER.log(
            Level.WARNING, "an endpoint is closed because dispatchCqEvent threw", failure);
        endpoint.fail(failure instanceof IOException cause ? cause : new IOException(failure));
      }
    }
  }

  /** Closes every endpoint, since none will get another completion. */
  void fail(IOException cause) {
    for (RdmaActiveEndpoint endpoint : members.endpoints()) {
      Log.LOGGER.log(
          Level.ERROR, "an endpoint is closed because its completion queue failed", cause);
      endpoint.fail(cause);
    }
  }
}
