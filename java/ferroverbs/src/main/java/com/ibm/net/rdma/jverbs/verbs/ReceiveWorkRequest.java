package com.ibm.net.rdma.jverbs.verbs;

/** Memory for one incoming message. */
public class ReceiveWorkRequest extends WorkRequest {
  /** Starts with no elements. */
  public ReceiveWorkRequest() {}
}
