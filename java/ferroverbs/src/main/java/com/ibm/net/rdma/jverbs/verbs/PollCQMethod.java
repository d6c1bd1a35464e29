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
  private final long address;
  private int polls;

  PollCQMethod(CompletionQueue queue, WorkCompletion[] completions, int most) {
    super(queue.handle);
    this.queue = queue;
    this.completions = completions;
    this.most = most;
    polled = Block.allocate((long) most * Abi.COMPLETION_BYTES);
    address = polled.address();
  }

  @Override
  public PollCQMethod execute() {
    polls = 0;
    if (begin()) {
      end(FastPath.poll(handle, address, most));
    }
    return this;
  }

  /** Posts a list, and polls if all of it was posted. Returns what the post answered. */
  int executeAfter(int kind, long workQueue, long list) {
    long answers = FastPath.postAndPoll(kind, workQueue, list, handle, address, most);
    int posted = (int) (answers >> Integer.SIZE);
    if (posted == 0) {
      end((int) answers);
    }
    return posted;
  }

  private void end(int count) {
    Reference.reachabilityFence(this);
    if (count == Abi.FAILED) {
      polls = 0;
      failNatively();
      return;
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
  }

  /** Returns how many completions the latest execution took. */
  public int getPolls() {
    return polls;
  }
}
