package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Channel;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.NativeQueues;
import java.io.IOException;

/** Announces completions on the queues that were created with it and armed. */
public final class CompletionChannel implements AutoCloseable {
  final Channel channel;
  private final VerbsContext context;

  CompletionChannel(VerbsContext context) throws VerbsException {
    this.context = context;
    channel = new Channel(NativeQueues.createChannel(context.getDeviceName()));
  }

  /**
   * Waits for a notification. Returns false on timeout or wake-up. Arm the queue again before
   * polling it empty, or a completion can slip between the two.
   */
  public boolean getCQEvent(int timeout) throws IOException {
    return channel.await(
            timeout, handle -> NativeQueues.takeNotification(handle) == 0 ? null : Boolean.TRUE)
        != null;
  }

  /** Waits as {@link #getCQEvent} does, and returns the queue that fired, or null. */
  public CompletionQueue getNotifiedQueue(int timeout) throws IOException {
    return channel.await(timeout, this::takeOpenQueue);
  }

  private CompletionQueue takeOpenQueue(long handle) throws VerbsException {
    for (long id; (id = NativeQueues.takeNotification(handle)) != 0; ) {
      CompletionQueue queue = context.findQueue(id, CompletionQueue.class);
      if (queue != null) {
        return queue;
      }
    }
    return null;
  }

  /**
   * Checks its arguments. A notification is acknowledged as it is taken, so this call is optional.
   */
  public void ackCQEvents(CompletionQueue cq, int count) throws IOException {
    Checks.notNegative("the number of events", count);
    if (Checks.given("the completion queue", cq).getChannel() != this) {
      throw Checks.foreign("acknowledge events", "the completion queue does not use this channel");
    }
  }

  /** Returns a descriptor that is readable while a notification waits, or -1 after the close. */
  public int getFD() {
    return channel.descriptor();
  }

  /** Ends one wait that is under way, or else the next that would block. */
  public void wakeup() {
    channel.wakeup();
  }

  /** Returns the device. */
  public VerbsContext getContext() {
    return context;
  }

  /** Tells whether the channel is closed. */
  public boolean isClosed() {
    return channel.handle().isClosed();
  }

  /** Ends every wait with an exception. Its queues can still be polled. */
  @Override
  public void close() {
    channel.close();
  }
}
