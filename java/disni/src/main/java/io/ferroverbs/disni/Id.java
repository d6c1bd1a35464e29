package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvContext;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** A connection id. */
final class Id extends RdmaCmId {
  interface Step {
    void start(ConnectionId id) throws IOException;
  }

  /**
   * An endpoint holds its monitor during a step, and the group's thread could be stuck behind that.
   * After this long the endpoint goes on waiting in its own way, which frees the monitor.
   */
  private static final int PATIENCE_SECONDS = 120;

  final ConnectionId id;
  private final Events events;
  private volatile CompletableFuture<ConnectionEvent> outcome = new CompletableFuture<>();

  /** Keeps the peer's private data in place for a program that has only its address. */
  private volatile Parameters fromPeer;

  Id(Events events, ConnectionId id) throws IOException {
    super(events, null);
    this.events = events;
    this.id = id;
    ps = RdmaCm.RDMA_PS_TCP;
  }

  @Override
  public IbvContext getVerbs() throws IOException {
    VerbsContext device = id.getVerbsContext();
    return device == null ? null : Context.of(device);
  }

  Pair addQueuePair(Domain domain, IbvQPInitAttr attribute) throws IOException {
    Pair pair = Pair.create(id, domain, attribute);
    setQp(pair);
    return pair;
  }

  /** Starts a client's step. For an endpoint it also awaits the outcome, and throws a failure. */
  void advance(ConnectionEvent.EventType expected, Step step) throws IOException {
    CompletableFuture<ConnectionEvent> next = new CompletableFuture<>();
    outcome = next;
    step.start(id);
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
      // See PATIENCE_SECONDS.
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
