package io.ferroverbs.disni;

import com.ibm.disni.verbs.SVCReqNotify;
import com.ibm.net.rdma.jverbs.verbs.RequestNotifyCQMethod;
import java.io.IOException;

/** Arms a completion queue. As in DiSNI, that still works once the call is freed. */
final class RequestNotify extends SVCReqNotify {
  private final RequestNotifyCQMethod arm;
  private boolean isFreed;

  RequestNotify(RequestNotifyCQMethod arm) {
    this.arm = arm;
  }

  @Override
  public SVCReqNotify execute() throws IOException {
    arm.executeOrThrow();
    return this;
  }

  @Override
  public boolean isValid() {
    return !isFreed;
  }

  @Override
  public SVCReqNotify free() {
    isFreed = true;
    return this;
  }
}
