package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.FastPath;
import java.lang.ref.Reference;
import java.nio.LongBuffer;

/** Takes completions from a queue without waiting. It fails once the queue has overflowed. */
public final class PollCQMethod extends PreparedCall<PollCQMethod> {
  final int most;
  final long address;

  private final CompletionQueue queue;
  private final WorkCompletion[] completions;
  private final LongBuffer polled;
  private int polls;

  PollCQMethod(CompletionQueue queue, WorkCompletion[] completions, int most) {
    super(queue.handle);
    this.queue = queue;
    this.completions = completions;
    this.most = most;
    Block block = Block.allocate((long) most * Abi.COMPLETION_BYTES);
    polled = block.asLongs();
    address = block.address();
  }

  @Override
  public PollCQMethod execute() {
    polls = 0;
    if (begin()) {
      end(FastPath.poll(handle, slot, address, most));
    }
    return this;
  }

  void end(int count) {
    Reference.reachabilityFence(this);
    if (count == Abi.FAILED) {
      polls = 0;
      failNatively();
      return;
    }
    // Most polls take one or none, and setting a loop up would cost more than that one.
    if (count > 0) {
      take(0);
      for (int index = 1; index < count; index++) {
        take(index);
      }
    }
    polls = count;
    succeed();
  }

  private void take(int index) {
    // An entry that the program has since taken out must not cost it a completion.
    if (completions[index] == null) {
      completions[index] = new WorkCompletion();
    }
    completions[index].load(polled, index * (Abi.COMPLETION_BYTES / Long.BYTES));
  }

  /** Returns how many completions the latest execution took. */
  public int getPolls() {
    return polls;
  }
}
