package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeQueues;
import java.io.IOException;

/** Holds the outcomes of requests until they are polled. */
public final class CompletionQueue implements AutoCloseable {
  final Handle handle;
  private final VerbsContext context;
  private final CompletionChannel channel;
  private final int capacity;

  CompletionQueue(VerbsContext context, CompletionChannel channel, int entries, int vector)
      throws VerbsException {
    this.context = context;
    this.channel = channel;
    long announcer = channel == null ? 0 : channel.channel.handle().value();
    long[] created =
        NativeQueues.createCompletionQueue(context.getDeviceName(), announcer, entries, vector);
    capacity = (int) created[Abi.QUEUE_CAPACITY];
    handle = context.adoptQueue(this, created);
  }

  /**
   * Prepares to poll. Each execution updates the array's own objects from index 0, and leaves those
   * beyond {@link PollCQMethod#getPolls} alone.
   */
  public PollCQMethod pollCQ(WorkCompletion[] completions, int maxCompletions) throws IOException {
    Checks.given("the array of completions", completions);
    Checks.within(
        "the number of completions to poll into the array", maxCompletions, 0, completions.length);
    for (int index = 0; index < maxCompletions; index++) {
      if (completions[index] == null) {
        throw new IllegalArgumentException("completion " + index + " of the array is null");
      }
    }
    requireOpen("poll");
    return new PollCQMethod(this, completions, maxCompletions);
  }

  /**
   * Prepares to ask for one notification on the channel.
   *
   * @param solicitedOnly whether to wait for a solicited message or a failure, and pass over the
   *     rest
   */
  public RequestNotifyCQMethod requestNotifyCQ(boolean solicitedOnly) throws IOException {
    requireOpen("request notification");
    return new RequestNotifyCQMethod(this, solicitedOnly);
  }

  private void requireOpen(String verb) throws VerbsException {
    handle.requireOpen(verb, "the completion queue");
  }

  /** Returns the channel, or null if it has none. */
  public CompletionChannel getChannel() {
    return channel;
  }

  /** Returns the device. */
  public VerbsContext getContext() {
    return context;
  }

  /** Returns a number that no other open resource of this process has. */
  public int getHandle() {
    return (int) handle.value();
  }

  /** Returns how many completions it holds. Beyond that it overflows, and every poll fails. */
  public int getMaxEventEntries() {
    return capacity;
  }

  /** Tells whether the queue is closed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Closes the queue. Queue pairs that use it need not be closed first. */
  @Override
  public void close() {
    handle.close();
  }
}
