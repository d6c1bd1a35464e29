package io.ferroverbs.disni;

import com.ibm.disni.util.DiSNILogger;
import com.ibm.disni.verbs.IbvContext;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicBoolean;

/** A connection id. */
final class Id extends RdmaCmId {
  interface Step {
    void start(ConnectionId id) throws IOException;
  }

  /**
   * How long a step waits for its outcome. A refusal comes well within this, and it must be short:
   * the endpoint holds its monitor meanwhile, which a close and the group's thread may need.
   */
  private static final int PATIENCE_SECONDS = 1;

  final ConnectionId id;
  private final Events events;
  private final boolean isRequest;
  private final AtomicBoolean hasFailed = new AtomicBoolean();
  private volatile CompletableFuture<ConnectionEvent> outcome = new CompletableFuture<>();

  /** Keeps the peer's private data in place for a program that has only its address. */
  private volatile Parameters fromPeer;

  Id(Events events, ConnectionId id, boolean isRequest) throws IOException {
    super(events, null);
    this.events = events;
    this.id = id;
    this.isRequest = isRequest;
    ps = RdmaCm.RDMA_PS_TCP;
  }

  @Override
  public IbvContext getVerbs() throws IOException {
    VerbsContext device = Failures.checked("get device", id::getVerbsContext);
    return device == null ? null : Context.of(device);
  }

  Pair addQueuePair(Domain domain, IbvQPInitAttr attribute) throws IOException {
    try {
      Pair pair = Failures.checked("create queue pair", () -> Pair.create(id, domain, attribute));
      setQp(pair);
      return pair;
    } catch (VerbsException failure) {
      // On an adapter, this is a client that has given up. The accept may wait on another thread.
      if (failure.getKind() == VerbsException.Kind.WRONG_STATE && isRequest && qpObj == null) {
        fail(failure.getMessage());
      }
      throw failure;
    }
  }

  /** A client that has given up becomes a closed endpoint, and does not end a server's loop. */
  void answer(ConnectionParameter parameter) throws IOException {
    try {
      start("accept", it -> it.accept(parameter));
    } catch (VerbsException failure) {
      if (failure.getKind() != VerbsException.Kind.CONNECTION || !events.isOfGroup) {
        throw failure;
      }
      fail(failure.getMessage());
    }
  }

  /** Tells the id's endpoint, if it has one, that it is over. Its posts throw from then on. */
  void fail(String cause) {
    if (events.isOfGroup && !hasFailed.getAndSet(true)) {
      DiSNILogger.getLogger().warn("{} has failed: {}", this, cause);
      QueuePair queuePair = id.getQueuePair();
      if (queuePair != null) {
        queuePair.close();
      }
      events.announceDisconnect(this);
    }
  }

  private void start(String verb, Step step) throws IOException {
    Failures.checked(
        verb,
        () -> {
          step.start(id);
          return null;
        });
  }

  /** Starts a client's step. For an endpoint it also awaits the outcome, and throws a failure. */
  void advance(ConnectionEvent.EventType expected, Step step) throws IOException {
    CompletableFuture<ConnectionEvent> next = new CompletableFuture<>();
    outcome = next;
    start("connect", step);
    try {
      if (events.isReadByGroup()) {
        next.get(PATIENCE_SECONDS, TimeUnit.SECONDS).require(expected);
      }
    } catch (ExecutionException closed) {
      throw Failures.closed("connect", "the id");
    } catch (InterruptedException interrupt) {
      // The endpoint's own wait, which comes next, throws this as it always has.
      Thread.currentThread().interrupt();
    } catch (TimeoutException late) {
      // The endpoint goes on waiting in its own way, and a failure now reaches it through fail.
    }
  }

  /** Passes an event to a step that awaits one, and returns it in DiSNI's form. */
  Event report(ConnectionEvent event, Id listener) throws IOException {
    outcome.complete(event);
    Parameters parameters = new Parameters(event);
    if (parameters.hasPrivateData()) {
      fromPeer = parameters;
    }
    return new Event(event, listener, this, parameters);
  }

  @Override
  public void close() {
    super.close();
    events.forget(this);
    id.close();
    outcome.completeExceptionally(new IOException());
    if (qpObj != null) {
      qpObj.close();
    }
  }

  @Override
  public String toString() {
    return "id from " + id.getSourceAddress() + " to " + id.getDestinationAddress();
  }
}
