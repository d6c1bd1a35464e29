package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.internal.Checks;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A group whose threads deliver each completion to its endpoint.
 *
 * <p>Endpoints share completion queues, and each is given room for all of its requests. A subclass
 * that makes larger queue pairs than {@link #getQueuePairLimit} says, or its own queues, can
 * overflow one. Then every endpoint on it is closed, with the cause in {@link
 * RdmaEndpoint#getFailure}.
 *
 * @param <C> the type of the endpoints
 */
public class RdmaActiveEndpointGroup<C extends RdmaActiveEndpoint> extends RdmaEndpointGroup<C> {
  /** How a completion thread waits. */
  public enum Mode {
    /** It sleeps until a completion is announced. */
    BLOCKING,
    /** It spins, which takes a core and gives the lowest latency. */
    POLLING
  }

  private final int threadCount;
  private final Mode mode;
  private final AtomicInteger turn = new AtomicInteger();

  // Both are guarded by the first.
  private final List<CompletionThread> threads = new ArrayList<>();
  private final Map<VerbsContext, CompletionThread[]> ownThreads = new HashMap<>();

  /** Uses one blocking completion thread for each device. */
  public RdmaActiveEndpointGroup(RdmaEndpointFactory<C> factory) throws IOException {
    this(factory, 1, Mode.BLOCKING);
  }

  /** Uses this many completion threads for each device. Each starts with its first endpoint. */
  public RdmaActiveEndpointGroup(RdmaEndpointFactory<C> factory, int threads, Mode mode)
      throws IOException {
    super(checked(factory, threads, mode));
    threadCount = threads;
    this.mode = mode;
  }

  /** Runs before the superclass starts its thread. */
  private static <F> F checked(F factory, int threads, Mode mode) {
    Checks.within("the number of threads", threads, 1, Short.MAX_VALUE);
    Checks.given("the mode", mode);
    return factory;
  }

  /**
   * Deals the endpoints out to the threads in turn. A subclass may instead choose with {@link
   * #reserveCompletionQueue}, or return a queue of its own. That gets a further thread, which takes
   * over the queue's channel, or polls if there is none.
   */
  @Override
  protected CompletionQueue getCompletionQueue(C endpoint) throws IOException {
    return reserveCompletionQueue(endpoint, Math.floorMod(turn.getAndIncrement(), threadCount));
  }

  /**
   * Returns a queue of one completion thread, counted from 0, and keeps room in it for the
   * endpoint.
   */
  protected final CompletionQueue reserveCompletionQueue(C endpoint, int thread)
      throws IOException {
    Checks.within("the thread", thread, 0, threadCount - 1);
    VerbsContext device = endpoint.getConnectionId().getVerbsContext();
    int entries = completionsOf(endpoint);
    DispatchedQueue shared;
    synchronized (threads) {
      requireOpen();
      CompletionThread[] own =
          ownThreads.computeIfAbsent(device, unused -> new CompletionThread[threadCount]);
      if (own[thread] == null || own[thread].hasEnded()) {
        own[thread] = start(mode == Mode.BLOCKING ? device.createCompletionChannel() : null, true);
      }
      shared = own[thread].reserve(device, entries, thread);
    }
    endpoint.onClose(() -> shared.unreserve(entries));
    return shared.queue;
  }

  private CompletionThread start(CompletionChannel channel, boolean owned) {
    CompletionThread thread = new CompletionThread(channel, owned);
    threads.add(thread);
    return thread;
  }

  @Override
  final void attach(C endpoint) throws IOException {
    QueuePair queuePair = endpoint.getQueuePair();
    int number = queuePair.getQueuePairNum();
    for (CompletionQueue queue :
        new HashSet<>(
            List.of(queuePair.getSendCompletionQueue(), queuePair.getReceiveCompletionQueue()))) {
      DispatchedQueue dispatched = find(queue);
      dispatched.add(number, endpoint);
      endpoint.onClose(() -> dispatched.remove(number, endpoint));
    }
  }

  private DispatchedQueue find(CompletionQueue queue) throws IOException {
    synchronized (threads) {
      requireOpen();
      threads.removeIf(CompletionThread::hasEnded);
      for (CompletionThread thread : threads) {
        if (thread.has(queue)) {
          return thread.adopt(queue);
        }
      }
      for (CompletionThread thread : threads) {
        if (thread.couldServe(queue)) {
          return thread.adopt(queue);
        }
      }
      return start(queue.getChannel(), false).adopt(queue);
    }
  }

  @Override
  public void close() throws IOException {
    super.close();
    synchronized (threads) {
      threads.forEach(CompletionThread::stop);
      threads.clear();
      ownThreads.clear();
    }
  }
}
