package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvCQ;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import java.io.IOException;

/** A completion queue. */
final class Completions extends IbvCQ {
  final CompletionQueue queue;

  Completions(CompletionQueue queue, Notifications channel) throws IOException {
    super(Context.of(queue.getContext()), channel, queue.getHandle());
    this.queue = queue;
    cqe = queue.getMaxEventEntries();
  }

  @Override
  public void close() {
    super.close();
    queue.close();
  }
}
