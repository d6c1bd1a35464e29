package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.FastPath;
import java.lang.ref.Reference;

/** Arms a completion queue: its channel announces the next completion, once. */
public final class RequestNotifyCQMethod extends PreparedCall<RequestNotifyCQMethod> {
  private final CompletionQueue queue;
  private final boolean solicitedOnly;

  RequestNotifyCQMethod(CompletionQueue queue, boolean solicitedOnly) {
    super(queue.handle);
    this.queue = queue;
    this.solicitedOnly = solicitedOnly;
  }

  @Override
  public RequestNotifyCQMethod execute() {
    if (begin()) {
      if (FastPath.arm(target.value(), solicitedOnly) == Abi.FAILED) {
        failNatively();
      } else {
        succeed();
      }
      Reference.reachabilityFence(queue);
    }
    return this;
  }
}
