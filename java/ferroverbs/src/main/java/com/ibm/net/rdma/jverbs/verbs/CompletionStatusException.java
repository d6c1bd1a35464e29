package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;

/** A request completed with an error. The message explains the status. */
public final class CompletionStatusException extends VerbsException {
  private static final long serialVersionUID = 1L;

  /** How the request ended. */
  private final WorkCompletion.Status status;

  /** The request's id. */
  private final long id;

  CompletionStatusException(WorkCompletion completion) {
    super(Kind.REQUEST, "complete request", Abi.EIO, completion.toString(), null);
    status = completion.getStatus();
    id = completion.getWorkRequestId();
  }

  /** Returns how the request ended. */
  public WorkCompletion.Status getStatus() {
    return status;
  }

  /** Returns the id that the request was given. */
  public long getWorkRequestId() {
    return id;
  }
}
