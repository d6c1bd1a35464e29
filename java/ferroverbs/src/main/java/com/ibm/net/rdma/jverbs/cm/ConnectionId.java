package com.ibm.net.rdma.jverbs.cm;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeConnections;
import io.ferroverbs.internal.access.VerbsAccess;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;

/**
 * One end of a connection, or a listener. No call blocks; outcomes come as events on its channel.
 *
 * <p>A client resolves the address and then the route, creates the queue pair and connects. A
 * server binds and listens. For each request it gets a new id, on which it creates a queue pair and
 * accepts.
 */
public final class ConnectionId implements AutoCloseable {
  /** What events call it. */
  final long name;

  private final EventChannel channel;
  private final Handle handle;
  private volatile QueuePair queuePair;

  // The latest answers, so that the getters outlive the close.
  private volatile String device;
  private volatile String source;
  private volatile String destination;

  ConnectionId(EventChannel channel, long value) throws VerbsException {
    this.channel = channel;
    handle = new Handle(value);
    name = handle.call(NativeConnections::eventName);
  }

  /**
   * Creates an id on the device that the settings name. Without one, it takes the adapter that
   * serves its address, or else {@code shm0} if the address is this host's.
   */
  public static ConnectionId create(EventChannel channel, PortSpace portSpace) throws IOException {
    return createOn(channel, portSpace, null);
  }

  /** Creates an id that uses only this device. */
  public static ConnectionId create(EventChannel channel, PortSpace portSpace, VerbsContext device)
      throws IOException {
    return createOn(channel, portSpace, Checks.given("the device", device).getDeviceName());
  }

  private static ConnectionId createOn(EventChannel channel, PortSpace portSpace, String device)
      throws VerbsException {
    Handle events = Checks.given("the event channel", channel).channel.handle();
    if (Checks.given("the port space", portSpace) != PortSpace.RDMA_PS_TCP) {
      throw Checks.unsupported("create connection id", portSpace.name(), "Use RDMA_PS_TCP");
    }
    Library.require();
    return channel.adopt(events.call(it -> NativeConnections.createId(it, device)));
  }

  /**
   * Takes a local address. Port 0 picks a free one. A wildcard covers IPv4 and IPv6, on the
   * adapters and {@code shm0}.
   */
  public void bindAddress(SocketAddress address) throws IOException {
    String text = Addresses.format("the address", address);
    handle.run(id -> NativeConnections.bind(id, text));
  }

  /** Starts to report {@code CONNECT_REQUEST}. A backlog of zero means the default. */
  public void listen(int backlog) throws IOException {
    handle.run(id -> NativeConnections.listen(id, backlog));
  }

  /**
   * Finds the device that reaches the destination, and reports {@code ADDR_RESOLVED}. The source
   * may be null.
   */
  public void resolveAddress(SocketAddress source, SocketAddress destination, int timeout)
      throws IOException {
    String from = source == null ? null : Addresses.format("the source", source);
    String to = Addresses.format("the destination", destination);
    handle.run(id -> NativeConnections.resolveAddress(id, from, to, timeout));
  }

  /** Finds the path to the resolved address, and reports {@code ROUTE_RESOLVED}. */
  public void resolveRoute(int timeout) throws IOException {
    handle.run(id -> NativeConnections.resolveRoute(id, timeout));
  }

  /**
   * Sets the IP type of service, or InfiniBand's class of service, before the route is resolved.
   */
  public void setTypeOfService(int value) throws IOException {
    handle.run(id -> NativeConnections.setTypeOfService(id, value));
  }

  /** Creates the id's one queue pair. Receives may be posted on it at once. */
  public synchronized QueuePair createQueuePair(
      ProtectionDomain pd, QueuePairInitAttribute attribute) throws IOException {
    Checks.given("the protection domain", pd);
    queuePair = handle.call(id -> VerbsAccess.createQueuePair(pd, attribute, id));
    return queuePair;
  }

  /** Closes the queue pair, if there is one. */
  public synchronized void destroyQueuePair() throws IOException {
    closeQueuePair();
  }

  private void closeQueuePair() {
    if (queuePair != null) {
      queuePair.close();
      queuePair = null;
    }
  }

  /** Asks the peer for a connection, and reports {@code ESTABLISHED} or why not. */
  public void connect(ConnectionParameter param) throws IOException {
    long[] record = Checks.given("the parameter", param).toRecord();
    shakeHands(id -> NativeConnections.connect(id, record, param.getPrivateData()));
  }

  /** Accepts the request that this id came with, and reports {@code ESTABLISHED}. */
  public void accept(ConnectionParameter param) throws IOException {
    long[] record = Checks.given("the parameter", param).toRecord();
    shakeHands(id -> NativeConnections.accept(id, record, param.getPrivateData()));
  }

  /**
   * Synchronized, so that an event that ends the attempt lets go only after this has taken hold.
   */
  private synchronized void shakeHands(Handle.Action step) throws VerbsException {
    handle.run(step);
    VerbsAccess.setHolder(queuePair, this);
  }

  synchronized void allowCollection() {
    if (queuePair != null) {
      VerbsAccess.setHolder(queuePair, null);
    }
  }

  /** Refuses the request that this id came with. */
  public void reject() throws IOException {
    reject(new byte[0]);
  }

  /** Refuses the request that this id came with, and passes the peer up to 148 bytes. */
  public void reject(byte[] privateData) throws IOException {
    Checks.given("the private data", privateData);
    handle.run(id -> NativeConnections.reject(id, privateData));
  }

  /**
   * Ends the connection: both sides flush their requests and get {@code DISCONNECTED}. It does
   * nothing if there is no connection.
   */
  public void disconnect() throws IOException {
    handle.run(NativeConnections::disconnect);
  }

  /** Returns the device, or null until the id has bound a specific address or resolved one. */
  public VerbsContext getVerbsContext() {
    device = ask(NativeConnections::device, device);
    try {
      return device == null ? null : VerbsContext.open(device);
    } catch (IOException gone) {
      throw new UncheckedIOException(gone);
    }
  }

  /** Returns its own address, or null if it has none yet. */
  public SocketAddress getSourceAddress() {
    source = ask(NativeConnections::localAddress, source);
    return Addresses.parse(source);
  }

  /** Returns its own port, or zero. */
  public int getSourcePort() {
    return getSourceAddress() instanceof InetSocketAddress address ? address.getPort() : 0;
  }

  /** Returns the other end's address, or null if there is none. */
  public SocketAddress getDestinationAddress() {
    destination = ask(NativeConnections::peerAddress, destination);
    return Addresses.parse(destination);
  }

  /** Returns the other end's port, or zero. */
  public int getDestinationPort() {
    return getDestinationAddress() instanceof InetSocketAddress address ? address.getPort() : 0;
  }

  private String ask(Handle.Call<String> question, String latest) {
    try {
      return handle.call(question);
    } catch (VerbsException closed) {
      return latest;
    }
  }

  /** Returns the queue pair, or null if there is none. */
  public QueuePair getQueuePair() {
    return queuePair;
  }

  /** Returns the channel that reports its events. */
  public EventChannel getEventChannel() {
    return channel;
  }

  /** Returns the port space. */
  public PortSpace getPortSpace() {
    return PortSpace.RDMA_PS_TCP;
  }

  /** Tells whether the id is destroyed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Does what {@link #close} does. */
  public void destroy() throws IOException {
    close();
  }

  /** Ends the connection or the attempt, closes the queue pair, and withdraws the id's events. */
  @Override
  public void close() {
    channel.forget(this);
    synchronized (this) {
      device = ask(NativeConnections::device, device);
      source = ask(NativeConnections::localAddress, source);
      destination = ask(NativeConnections::peerAddress, destination);
      handle.close();
      closeQueuePair();
    }
  }
}
