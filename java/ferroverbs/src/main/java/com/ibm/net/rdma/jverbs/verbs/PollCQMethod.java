package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.FastPath;
import java.lang.ref.Reference;

/** Takes completions from a queue without waiting. It fails once the queue has overflowed. */
public final class PollCQMethod extends PreparedCall<PollCQMethod> {
  private final CompletionQueue queue;
  private final WorkCompletion[] completions;
  private final int most;
  private final Block polled;
  private int polls;

  PollCQMethod(CompletionQueue queue, WorkCompletion[] completions, int most) {
    super(queue.handle);
    this.queue = queue;
    this.completions = completions;
    this.most = most;
    polled = Block.allocate((long) most * Abi.COMPLETION_BYTES);
  }

  @Override
  public PollCQMethod execute() {
    polls = 0;
    if (!begin()) {
      return this;
    }
    int count = FastPath.poll(target.value(), polled.address(), most);
    Reference.reachabilityFence(polled);
    Reference.reachabilityFence(queue);
    if (count == Abi.FAILED) {
      failNatively();
      return this;
    }
    for (int index = 0; index < count; index++) {
      // An entry that the program has since taken out must not cost it a completion.
      if (completions[index] == null) {
        completions[index] = new WorkCompletion();
      }
      completions[index].load(polled, index * Abi.COMPLETION_BYTES);
    }
    polls = count;
    succeed();
    return this;
  }

  /** Returns how many completions the latest execution took. */
  public int getPolls() {
    return polls;
  }
}
