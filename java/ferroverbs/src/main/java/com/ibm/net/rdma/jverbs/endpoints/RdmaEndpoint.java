package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionEventException;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.RegisterMemoryRegionMethod;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Log;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.ReentrantLock;

/**
 * One end of one connection. Get it from its group, or from a server endpoint.
 *
 * <p>A subclass can post its first receives in {@link #init}, and hear of the connection in {@link
 * #onConnected} and {@link #onDisconnected}.
 */
public class RdmaEndpoint implements AutoCloseable {
  /** A connection that ends while it is being announced leaves the second hook to the first. */
  private enum Phase {
    NEW,
    ANNOUNCING,
    CONNECTED,
    ENDED
  }

  static final int FULL_ACCESS =
      MemoryRegion.IBV_ACCESS_LOCAL_WRITE
          | MemoryRegion.IBV_ACCESS_REMOTE_WRITE
          | MemoryRegion.IBV_ACCESS_REMOTE_READ;

  private final RdmaEndpointGroup<?> group;
  private final ConnectionId id;
  private final Mailbox<ConnectionEvent> events = new Mailbox<>("the endpoint");
  private final AtomicBoolean started = new AtomicBoolean();

  private final AtomicReference<Phase> phase = new AtomicReference<>(Phase.NEW);

  /** Guards the close. No hook runs under it, since a subclass has locks of its own. */
  private final ReentrantLock lock = new ReentrantLock();

  private final List<Runnable> cleanups = new ArrayList<>();

  private volatile boolean closed;

  private volatile boolean serverSide;
  private volatile byte[] privateData = {};
  private volatile ProtectionDomain domain;
  private volatile QueuePair queuePair;
  private volatile IOException failure;

  /** For a factory, which passes on the id that it was given. */
  public RdmaEndpoint(RdmaEndpointGroup<?> group, ConnectionId id) throws IOException {
    this.group = Checks.given("the group", group);
    this.id = Checks.given("the connection id", id);
  }

  /**
   * Runs once the queue pair exists, before connecting or accepting. An exception ends the attempt.
   */
  protected void init() throws IOException {}

  /**
   * Runs on the group's connection thread once the connection is up, before connect or accept
   * returns. It must not wait for another connection. A completion may be dispatched before it.
   */
  protected void onConnected() {}

  /** Runs once when an established connection ends: on the connection thread, or within a close. */
  protected void onDisconnected() {}

  /**
   * Resolves the destination and connects to it. Any failure closes the endpoint, through {@link
   * #close} once {@link #init} has begun, so retry with a new one.
   *
   * @param timeout the milliseconds for all of that, or zero or less for no limit
   * @throws ConnectionEventException if the peer is unreachable or refuses
   */
  public void connect(SocketAddress destination, int timeout) throws IOException {
    Checks.given("the destination", destination);
    if (started.getAndSet(true) || closed) {
      throw closed
          ? Checks.closed("connect", "the endpoint")
          : Checks.wrongState("connect", "the endpoint has had its connection");
    }
    long deadline =
        System.nanoTime() + (timeout > 0 ? TimeUnit.MILLISECONDS.toNanos(timeout) : Long.MAX_VALUE);
    boolean done = false;
    try {
      if (destination instanceof InetSocketAddress address && address.isUnresolved()) {
        String detail = "the host " + address.getHostString() + " is unknown";
        throw new VerbsException(
            VerbsException.Kind.CONNECTION, "connect", Abi.EINVAL, detail, null);
      }
      id.resolveAddress(null, destination, timeout > 0 ? timeout : -1);
      await(ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED, deadline);
      id.resolveRoute(timeout > 0 ? timeout : -1);
      await(ConnectionEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED, deadline);
      id.connect(group.prepare(this));
      await(ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED, deadline);
      done = true;
    } finally {
      if (!done && queuePair == null) {
        release();
      } else if (!done) {
        closeQuietly();
      }
    }
  }

  void beginAsServer(ConnectionEvent request) {
    started.set(true);
    serverSide = true;
    privateData = request.getPrivateData();
  }

  /** The device limits how long the client may take. */
  void accept(ConnectionParameter parameter) throws IOException {
    id.accept(parameter);
    await(ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED, System.nanoTime() + Long.MAX_VALUE);
  }

  private void await(ConnectionEvent.EventType expected, long deadline) throws IOException {
    ConnectionEvent event = events.take("connect", deadline - System.nanoTime());
    if (event == null) {
      String detail = "time ran out before " + expected + " for " + id.getDestinationAddress();
      throw new VerbsException(
          VerbsException.Kind.TIMED_OUT,
          "connect",
          Abi.ETIMEDOUT,
          detail,
          "Check that the server accepts, or allow more time");
    }
    event.require(expected);
  }

  /** Runs on the connection thread. */
  void handle(ConnectionEvent event) {
    try {
      if (event.getEventType() == ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED) {
        announce(event);
      } else if (isConnected()) {
        noteDisconnect();
      }
    } finally {
      events.put(event);
    }
  }

  private void announce(ConnectionEvent established) {
    privateData = serverSide ? privateData : established.getPrivateData();
    if (phase.compareAndSet(Phase.NEW, Phase.ANNOUNCING)) {
      try {
        onConnected();
      } finally {
        if (!phase.compareAndSet(Phase.ANNOUNCING, Phase.CONNECTED)) {
          onDisconnected();
        }
      }
    }
  }

  private void noteDisconnect() {
    if (phase.getAndSet(Phase.ENDED) == Phase.CONNECTED) {
      onDisconnected();
    }
  }

  void setProtectionDomain(ProtectionDomain chosen) {
    domain = chosen;
  }

  void setQueuePair(QueuePair created) {
    queuePair = created;
  }

  /** Runs {@code cleanup} at the close, or at once if that has passed. */
  void onClose(Runnable cleanup) {
    lock.lock();
    try {
      if (closed) {
        cleanup.run();
      } else {
        cleanups.add(cleanup);
      }
    } finally {
      lock.unlock();
    }
  }

  /** Closes the endpoint for a cause that the program could not otherwise see. */
  void fail(IOException cause) {
    failure = cause;
    closeQuietly();
  }

  /** Goes through {@link #close}, in which a subclass may free what it holds. */
  void closeQuietly() {
    try {
      if (!closed) {
        close();
      }
    } catch (IOException | RuntimeException cause) {
      Log.LOGGER.log(Level.ERROR, "an endpoint failed to close", cause);
    } finally {
      release();
    }
  }

  /** Ends the connection. Requests that are still posted complete as flushed. */
  public void disconnect() throws IOException {
    id.disconnect();
  }

  /**
   * Prepares to register a direct buffer for local and remote reading and writing. The region
   * serves every endpoint of the domain, so it lasts until it is deregistered, not until this one
   * closes.
   */
  public RegisterMemoryRegionMethod registerMemory(ByteBuffer buffer) throws IOException {
    return ready(domain).registerMemoryRegion(buffer, FULL_ACCESS);
  }

  /** Deregisters a region, also after the close. */
  public void deregisterMemory(MemoryRegion mr) throws IOException {
    ready(domain).deregisterMemoryRegion(mr).executeOrThrow();
  }

  /** Copies a list of requests into a call that posts them. */
  public PostSendMethod preparePostSend(List<SendWorkRequest> requests) throws IOException {
    return ready(queuePair).preparePostSend(requests);
  }

  /** Copies a list of receives into a call that posts them. */
  public PostReceiveMethod preparePostRecv(List<ReceiveWorkRequest> requests) throws IOException {
    return ready(queuePair).preparePostReceive(requests);
  }

  /** Does what {@link #preparePostRecv} does. */
  public PostReceiveMethod preparePostReceive(List<ReceiveWorkRequest> requests)
      throws IOException {
    return preparePostRecv(requests);
  }

  private static <T> T ready(T part) throws VerbsException {
    if (part == null) {
      throw Checks.wrongState(
          "use endpoint", "it has no device yet. Do this in init(), or after connecting");
    }
    return part;
  }

  boolean isConnecting() {
    return phase.get() == Phase.NEW;
  }

  /** Tells whether the connection is up. */
  public boolean isConnected() {
    Phase now = phase.get();
    return now == Phase.ANNOUNCING || now == Phase.CONNECTED;
  }

  /** Tells whether the endpoint is closed. */
  public boolean isClosed() {
    return closed;
  }

  /**
   * Tells whether a server endpoint accepted it. This is known from the end of the factory's call.
   */
  public boolean isServerSide() {
    return serverSide;
  }

  /** Returns what the peer passed to connect or accept. A server has it from {@link #init} on. */
  public byte[] getPeerPrivateData() {
    return privateData.clone();
  }

  /** Returns why the group closed the endpoint, such as an overflow of its queue, or null. */
  public IOException getFailure() {
    return failure;
  }

  /** Returns the connection id. */
  public ConnectionId getConnectionId() {
    return id;
  }

  /** Returns the queue pair, or null before {@link #init}. */
  public QueuePair getQueuePair() {
    return queuePair;
  }

  /** Returns the protection domain, or null until the endpoint's device is known. */
  public ProtectionDomain getProtectionDomain() {
    return domain;
  }

  /**
   * Returns where its receives complete, and by default its sends; or null before {@link #init}.
   */
  public CompletionQueue getCompletionQueue() {
    return queuePair == null ? null : queuePair.getReceiveCompletionQueue();
  }

  /** Ends the connection or the attempt, and releases the queue pair. */
  @Override
  public void close() throws IOException {
    release();
  }

  void release() {
    lock.lock();
    try {
      if (!closed) {
        closed = true;
        events.close();
        id.close();
        cleanups.forEach(Runnable::run);
        cleanups.clear();
      }
    } finally {
      lock.unlock();
    }
    noteDisconnect();
  }
}
