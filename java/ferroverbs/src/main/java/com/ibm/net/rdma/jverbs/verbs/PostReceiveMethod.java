package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastPath;
import java.util.List;

/** Posts a list of receives to a queue pair or to a shared receive queue. */
public final class PostReceiveMethod extends PreparedPost<PostReceiveMethod> {
  /** The bit in {@link #kinds}, past those of the opcodes. */
  private static final int RECEIVE = 1 << 30;

  /** Null for a queue pair. Held so that its own parts stay reachable too. */
  private final SharedReceiveQueue shared;

  PostReceiveMethod(QueuePair queuePair, List<ReceiveWorkRequest> requests) throws VerbsException {
    super(
        queuePair.handle,
        queuePair,
        queuePair.getProtectionDomain(),
        copy(requests),
        Abi.RECEIVE_BYTES);
    shared = null;
    kinds |= RECEIVE;
    inheritApproval();
  }

  PostReceiveMethod(SharedReceiveQueue shared, List<ReceiveWorkRequest> requests)
      throws VerbsException {
    super(shared.handle, null, shared.getProtectionDomain(), copy(requests), Abi.RECEIVE_BYTES);
    this.shared = shared;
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
    return shared == null ? Abi.LIST_RECEIVES : Abi.LIST_SHARED_RECEIVES;
  }
}
