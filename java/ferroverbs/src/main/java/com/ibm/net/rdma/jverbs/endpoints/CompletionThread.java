package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Daemons;
import java.io.IOException;
import java.util.Arrays;
import java.util.stream.Stream;

/**
 * Delivers the completions of some queues. It sleeps on their channel, or spins if they have none.
 */
final class CompletionThread {
  /** Room for twenty endpoints of the default sizes. */
  private static final int QUEUE_ENTRIES = 16_000;

  /** An adapter pins a queue whole, so there the first is small and each next one twice that. */
  private static final int FIRST_ENTRIES_ON_ADAPTER = 4_000;

  private final CompletionChannel channel;

  /** Whether the group made the channel and the queues, and so closes them. */
  private final boolean owned;

  private volatile DispatchedQueue[] queues = {};
  private volatile boolean stopped;

  CompletionThread(CompletionChannel channel, boolean owned) {
    this.channel = channel;
    this.owned = owned;
    Daemons.start("completions", this::run);
  }

  /** Finds or makes a queue with that much room. */
  synchronized DispatchedQueue reserve(VerbsContext device, int entries, int index)
      throws IOException {
    for (DispatchedQueue shared : queues) {
      if (shared.reserve(entries)) {
        return shared;
      }
    }
    DeviceAttribute limits = device.queryDevice();
    int step =
        limits.supports(DeviceAttribute.Capability.EMBEDDED)
            ? QUEUE_ENTRIES
            : Math.min(QUEUE_ENTRIES, FIRST_ENTRIES_ON_ADAPTER << Math.min(queues.length, 8));
    int size = Math.max(entries, Math.min(step, limits.getMaxCompletionEntries()));
    DispatchedQueue shared =
        adopt(device.createCompletionQueue(channel, size, index % limits.getCompletionVectors()));
    shared.reserve(entries);
    return shared;
  }

  boolean has(CompletionQueue queue) {
    return find(queue) != null;
  }

  /** One thread spins on all the queues without a channel that a subclass made. */
  boolean couldServe(CompletionQueue queue) {
    return queue.getChannel() == channel && (channel != null || !owned);
  }

  private DispatchedQueue find(CompletionQueue queue) {
    return Arrays.stream(queues).filter(known -> known.queue == queue).findAny().orElse(null);
  }

  synchronized DispatchedQueue adopt(CompletionQueue queue) throws IOException {
    DispatchedQueue dispatched = find(queue);
    if (dispatched == null) {
      dispatched = new DispatchedQueue(queue);
      queues =
          Stream.concat(Arrays.stream(queues), Stream.of(dispatched))
              .toArray(DispatchedQueue[]::new);
      wake();
    }
    return dispatched;
  }

  boolean hasEnded() {
    return stopped;
  }

  void stop() {
    stopped = true;
    wake();
  }

  private void wake() {
    if (channel != null) {
      channel.wakeup();
    }
  }

  private void run() {
    IOException cause = Checks.closed("dispatch completions", "the completion thread");
    try {
      while (!stopped) {
        if (dispatchAll(false)) {
          continue;
        }
        if (channel == null) {
          Thread.onSpinWait();
        } else if (!dispatchAll(true)) {
          // Only a stop ends this thread, whatever a handler did to it.
          Thread.interrupted();
          channel.getCQEvent(-1);
        }
      }
    } catch (IOException failure) {
      cause = failure;
    } finally {
      stopped = true;
      for (DispatchedQueue dispatched : queues) {
        drop(dispatched, cause);
      }
      if (owned && channel != null) {
        channel.close();
      }
    }
  }

  private boolean dispatchAll(boolean armFirst) {
    boolean any = false;
    for (DispatchedQueue dispatched : queues) {
      try {
        if (armFirst) {
          dispatched.arm();
        }
        any |= dispatched.dispatch();
      } catch (IOException failure) {
        drop(dispatched, failure);
      }
    }
    return any;
  }

  private void drop(DispatchedQueue dispatched, IOException cause) {
    synchronized (this) {
      queues =
          Arrays.stream(queues)
              .filter(known -> known != dispatched)
              .toArray(DispatchedQueue[]::new);
    }
    if (owned) {
      dispatched.queue.close();
    }
    dispatched.fail(cause);
  }
}
