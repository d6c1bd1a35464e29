package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeFaults;
import java.io.IOException;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/**
 * Has an embedded device go wrong on demand, so that a program can test its own error handling.
 *
 * <p>It acts on the queue pairs of one protection domain, so tests may run side by side. On an
 * adapter each method throws that it is unsupported.
 */
public final class FaultInjector {
  private final Handle domain;

  FaultInjector(Handle domain) {
    this.domain = domain;
  }

  /**
   * Fails a send, write, read or atomic operation that is yet to be posted, in place of carrying it
   * out. As after a real failure, its queue pair enters the error state. This replaces an earlier
   * one that is pending.
   *
   * @param nth which request, counted from 1 over all the domain's queue pairs
   */
  public void failRequest(long nth, WorkCompletion.Status status) throws IOException {
    int code = Checks.given("the status", status).getValue();
    domain.run(it -> NativeFaults.failRequest(it, nth, code));
  }

  /** Rejects the next attempt to connect, as if the peer had. The peer hears nothing of it. */
  public void rejectConnection() throws IOException {
    domain.run(NativeFaults::rejectConnection);
  }

  /** Ends every connection at once, with no farewell, as if the link were cut. */
  public void dropConnections() throws IOException {
    domain.run(NativeFaults::dropConnections);
  }

  /**
   * Has completions show only so long after their requests have ended. This also applies to those
   * that are held already, so zero releases them.
   */
  public void delayCompletions(Duration delay) throws IOException {
    long nanos = TimeUnit.NANOSECONDS.convert(Checks.given("the delay", delay));
    domain.run(it -> NativeFaults.delayCompletions(it, nanos));
  }
}
