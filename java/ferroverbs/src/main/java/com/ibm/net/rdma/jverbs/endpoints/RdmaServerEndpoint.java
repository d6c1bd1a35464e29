package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.RegisterMemoryRegionMethod;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Log;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.util.concurrent.TimeUnit;

/**
 * Listens for connections, and makes an endpoint for each.
 *
 * @param <C> the type of the endpoints
 */
public final class RdmaServerEndpoint<C extends RdmaEndpoint> implements AutoCloseable {
  private final RdmaEndpointGroup<C> group;
  private final ConnectionId id;
  private final Mailbox<ConnectionEvent> requests = new Mailbox<>("the server endpoint");
  private volatile boolean listening;

  RdmaServerEndpoint(RdmaEndpointGroup<C> group, ConnectionId id) {
    this.group = group;
    this.id = id;
    group.connections.follow(id, this::handle);
  }

  private void handle(ConnectionEvent event) {
    if (event.getEventType() != ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST) {
      Log.LOGGER.log(Level.WARNING, "a server endpoint is closed by {0}", event);
      release();
    } else if (!requests.put(event)) {
      event.getConnectionId().close();
    }
  }

  /** Binds and listens. Port 0 picks a free one, and a backlog of zero means the default. */
  public RdmaServerEndpoint<C> bind(SocketAddress address, int backlog) throws IOException {
    Checks.notNegative("the backlog", backlog);
    id.bindAddress(address);
    id.listen(backlog);
    listening = true;
    return this;
  }

  /** Waits for a client, and returns its connected endpoint. One that gave up is passed over. */
  public C accept() throws IOException {
    return accept(-1);
  }

  /** As {@link #accept()}, but returns null if no client asks in time. Negative is no limit. */
  public C accept(int timeout) throws IOException {
    if (!listening) {
      throw Checks.wrongState("accept", "the server endpoint is not bound");
    }
    long deadline =
        System.nanoTime() + (timeout < 0 ? Long.MAX_VALUE : TimeUnit.MILLISECONDS.toNanos(timeout));
    for (ConnectionEvent request;
        (request = requests.take("accept", deadline - System.nanoTime())) != null; ) {
      C endpoint = group.admit(request.getConnectionId());
      if (establish(endpoint, request)) {
        return endpoint;
      }
    }
    return null;
  }

  /** Returns false if the client is at fault, which must not end a server's loop. */
  private boolean establish(C endpoint, ConnectionEvent request) throws IOException {
    ConnectionParameter parameter = null;
    boolean done = false;
    try {
      endpoint.beginAsServer(request);
      parameter = group.prepare(endpoint);
      endpoint.accept(parameter);
      done = true;
    } catch (VerbsException failure) {
      // An id whose client has gone is in no state to get a queue pair.
      boolean abandoned =
          endpoint.getQueuePair() == null && failure.getKind() == VerbsException.Kind.WRONG_STATE;
      if (parameter == null && !abandoned) {
        throw failure;
      }
      Log.LOGGER.log(Level.INFO, "a connection request came to nothing: {0}", failure.getMessage());
    } finally {
      if (!done) {
        endpoint.closeQuietly();
      }
    }
    return done;
  }

  /**
   * Returns the domain that accepted endpoints get, unless the group's subclass chooses another.
   * The server endpoint needs a device for that: one that was named, or that of a specific address.
   */
  public ProtectionDomain getProtectionDomain() throws IOException {
    String verb = "get protection domain";
    VerbsContext device = id.getVerbsContext();
    if (isClosed()) {
      throw Checks.closed(verb, "the server endpoint");
    } else if (device == null) {
      throw Checks.wrongState(
          verb, "the server endpoint has no device. Bind it to a specific address, or name one");
    }
    return group.domainOn(device);
  }

  /**
   * Prepares to register a direct buffer in {@link #getProtectionDomain}, for local and remote
   * reading and writing. The region serves every accepted endpoint, until it is closed.
   */
  public RegisterMemoryRegionMethod registerMemory(ByteBuffer buffer) throws IOException {
    return getProtectionDomain().registerMemoryRegion(buffer, RdmaEndpoint.FULL_ACCESS);
  }

  /** Returns the listening id, which knows the address and the port. */
  public ConnectionId getConnectionId() {
    return id;
  }

  /** Tells whether the server endpoint is closed. */
  public boolean isClosed() {
    return id.isClosed();
  }

  /** Stops listening, and refuses the requests that wait. Accepted endpoints stay open. */
  @Override
  public void close() throws IOException {
    release();
  }

  void release() {
    group.connections.destroy(id);
    requests.close().forEach(request -> request.getConnectionId().close());
    group.servers.remove(this);
  }
}
