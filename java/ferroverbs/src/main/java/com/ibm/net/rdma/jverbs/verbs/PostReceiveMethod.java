package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastPath;
import java.util.List;

/** Posts a list of receives to a queue pair or to a shared receive queue. */
public final class PostReceiveMethod extends PreparedPost<PostReceiveMethod> {
  /** Held so that the queue's own parts stay reachable too. */
  private final AutoCloseable queue;

  PostReceiveMethod(QueuePair queuePair, List<ReceiveWorkRequest> requests) throws VerbsException {
    super(queuePair.handle, queuePair.getProtectionDomain(), copy(requests), Abi.RECEIVE_BYTES);
    queue = queuePair;
  }

  PostReceiveMethod(SharedReceiveQueue shared, List<ReceiveWorkRequest> requests)
      throws VerbsException {
    super(shared.handle, shared.getProtectionDomain(), copy(requests), Abi.RECEIVE_BYTES);
    queue = shared;
  }

  private static Object[] copy(List<ReceiveWorkRequest> requests) {
    return Checks.given("the list of requests", requests).toArray();
  }

  @Override
  int post() {
    return isApproved
        ? FastPath.postApprovedReceives(handle, slot, address)
        : FastPath.post(kind(), handle, address);
  }

  @Override
  long postAndPoll(PollCQMethod poll) {
    int kind = isApproved ? Abi.LIST_APPROVED_RECEIVES : kind();
    return FastPath.postAndPoll(
        kind, handle, address, poll.handle, poll.slot, poll.address, poll.most);
  }

  private int kind() {
    return queue instanceof QueuePair ? Abi.LIST_RECEIVES : Abi.LIST_SHARED_RECEIVES;
  }
}
