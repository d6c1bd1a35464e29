package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Makes endpoints, and runs one thread for their connection events. The endpoints on one device
 * share a protection domain. A subclass can change how each is set up.
 *
 * @param <C> the type of the endpoints
 */
public abstract class RdmaEndpointGroup<C extends RdmaEndpoint> implements AutoCloseable {
  private static final int DEFAULT_MAX_ENDPOINTS = 500;
  private static final String CREATE = "create endpoint";

  final ConnectionThread connections;
  final Set<RdmaServerEndpoint<C>> servers = ConcurrentHashMap.newKeySet();
  private final RdmaEndpointFactory<C> factory;
  private final Map<RdmaEndpoint, C> endpoints = new ConcurrentHashMap<>();

  /** Counts the endpoints, and those that the factory is still making. */
  private final AtomicInteger admitted = new AtomicInteger();

  /** Guarded by itself. */
  private final Map<VerbsContext, ProtectionDomain> domains = new HashMap<>();

  /** Those of the domains that the group must close. Guarded by them. */
  private final List<ProtectionDomain> ownDomains = new ArrayList<>();

  private volatile int maxEndpoints = DEFAULT_MAX_ENDPOINTS;
  private volatile boolean closed;

  /** Starts the connection thread. */
  protected RdmaEndpointGroup(RdmaEndpointFactory<C> factory) throws IOException {
    this.factory = Checks.given("the factory", factory);
    connections = new ConnectionThread();
  }

  /** Creates a client's endpoint, whose device is chosen as a connection id's is. */
  public C createEndpoint() throws IOException {
    return admit(createId(null));
  }

  /** Creates a client's endpoint on this device. */
  public C createEndpoint(VerbsContext device) throws IOException {
    return admit(createId(Checks.given("the device", device)));
  }

  /** Creates a server endpoint, whose device is chosen as a connection id's is. */
  public RdmaServerEndpoint<C> createServerEndpoint() throws IOException {
    return serve(createId(null));
  }

  /** Creates a server endpoint on this device. */
  public RdmaServerEndpoint<C> createServerEndpoint(VerbsContext device) throws IOException {
    return serve(createId(Checks.given("the device", device)));
  }

  private ConnectionId createId(VerbsContext device) throws IOException {
    requireOpen();
    return connections.createId(device);
  }

  private RdmaServerEndpoint<C> serve(ConnectionId id) {
    RdmaServerEndpoint<C> server = new RdmaServerEndpoint<>(this, id);
    servers.add(server);
    if (closed) {
      server.release();
    }
    return server;
  }

  /** Makes the id's endpoint, or destroys the id. */
  C admit(ConnectionId id) throws IOException {
    C endpoint = null;
    try {
      if (admitted.incrementAndGet() > maxEndpoints) {
        String detail = "the group has its " + maxEndpoints + " endpoints";
        throw new VerbsException(
            VerbsException.Kind.OVERFLOW,
            CREATE,
            Abi.ENOMEM,
            detail,
            "Close some, or raise the limit with setMaxEndpoints");
      }
      endpoint = Checks.given("the factory's endpoint", factory.createEndpoint(id));
    } finally {
      if (endpoint == null) {
        admitted.decrementAndGet();
        id.close();
      }
    }
    enlist(endpoint, id);
    return endpoint;
  }

  private void enlist(C endpoint, ConnectionId id) throws IOException {
    endpoints.put(endpoint, endpoint);
    connections.follow(id, endpoint::handle);
    endpoint.onClose(
        () -> {
          connections.destroy(id);
          endpoints.remove(endpoint);
          admitted.decrementAndGet();
        });
    if (closed) {
      endpoint.closeQuietly();
      requireOpen();
    }
  }

  /** Gives an endpoint what it needs to connect or accept, once its device is known. */
  ConnectionParameter prepare(RdmaEndpoint member) throws IOException {
    C endpoint = endpoints.get(member);
    if (endpoint == null) {
      throw Checks.wrongState("connect", "the endpoint is closed, or its group did not create it");
    }
    endpoint.setProtectionDomain(
        Checks.given("the protection domain", getProtectionDomain(endpoint)));
    endpoint.setQueuePair(Checks.given("the queue pair", createQueuePair(endpoint)));
    attach(endpoint);
    endpoint.init();
    return Checks.given("the connection parameter", getConnectionParameter(endpoint));
  }

  /** Runs between the creation of an endpoint's queue pair and its {@code init}. */
  void attach(C endpoint) throws IOException {}

  /**
   * Creates an endpoint's queue pair on its connection id and in its domain. By default it has the
   * sizes of {@link #getQueuePairLimit}, and completes on {@link #getCompletionQueue}.
   */
  public QueuePair createQueuePair(C endpoint) throws IOException {
    if (!endpoints.containsKey(Checks.given("the endpoint", endpoint))
        || endpoint.getProtectionDomain() == null) {
      throw Checks.wrongState(
          "create queue pair", "the endpoint is closed, not yet connecting, or of another group");
    }
    CompletionQueue queue = getCompletionQueue(endpoint);
    QueuePairInitAttribute attribute =
        new QueuePairInitAttribute(
            getQueuePairLimit(endpoint), QueuePair.Type.IBV_QPT_RC, queue, queue);
    return endpoint.getConnectionId().createQueuePair(endpoint.getProtectionDomain(), attribute);
  }

  /**
   * Chooses where an endpoint's requests complete. A queue that a subclass made is its own to
   * close.
   */
  protected abstract CompletionQueue getCompletionQueue(C endpoint) throws IOException;

  /** Chooses an endpoint's sizes: by default 400 requests each way, of up to 10 elements. */
  protected QueuePairLimit getQueuePairLimit(C endpoint) {
    return new QueuePairLimit();
  }

  /** Returns how many of an endpoint's completions can wait at once. */
  int completionsOf(C endpoint) {
    QueuePairLimit limit = getQueuePairLimit(endpoint);
    long requests = (long) limit.getMaxSendWorkRequest() + limit.getMaxReceiveWorkRequest();
    DeviceAttribute device = endpoint.getConnectionId().getVerbsContext().queryDevice();
    // Adapters round depths up, and every request that fits must be able to complete.
    long rounded =
        device.supports(DeviceAttribute.Capability.EMBEDDED)
            ? requests
            : Math.min(2 * requests, device.getMaxCompletionEntries());
    return (int) Math.min(Math.max(requests, rounded), Integer.MAX_VALUE);
  }

  /** Chooses what an endpoint passes to connect or accept. */
  protected ConnectionParameter getConnectionParameter(C endpoint) throws IOException {
    return new ConnectionParameter();
  }

  /** Chooses an endpoint's domain. A peer can reach every region of it whose key it learns. */
  protected ProtectionDomain getProtectionDomain(C endpoint) throws IOException {
    return domainOn(endpoint.getConnectionId().getVerbsContext());
  }

  ProtectionDomain domainOn(VerbsContext device) throws IOException {
    synchronized (domains) {
      requireOpen();
      if (!domains.containsKey(device)) {
        domains.put(device, device.allocProtectionDomain());
        ownDomains.add(domains.get(device));
      }
      return domains.get(device);
    }
  }

  /**
   * Has the endpoints on this domain's device use it, so that several groups can share regions. The
   * group does not close it. This must precede the group's first use of that device.
   */
  public void setProtectionDomain(ProtectionDomain pd) throws IOException {
    VerbsContext device = Checks.given("the protection domain", pd).getContext();
    String verb = "set protection domain";
    synchronized (domains) {
      if (closed || pd.isClosed()) {
        throw Checks.closed(verb, closed ? "the group" : "the protection domain");
      } else if (domains.computeIfAbsent(device, unused -> pd) != pd) {
        throw Checks.wrongState(verb, "the group already uses another domain on " + device);
      }
    }
  }

  void requireOpen() throws VerbsException {
    if (closed) {
      throw Checks.closed(CREATE, "the group");
    }
  }

  /** Returns how many endpoints may be open at once. */
  public int getMaxEndpoints() {
    return maxEndpoints;
  }

  /** Sets how many endpoints may be open, 500 at first. Creating or accepting one more throws. */
  public void setMaxEndpoints(int n) {
    maxEndpoints = Checks.notNegative("the number of endpoints", n);
  }

  /** Tells whether the group is closed. */
  public boolean isClosed() {
    return closed;
  }

  /** Closes every endpoint and server endpoint, and ends the group's threads. */
  @Override
  public void close() throws IOException {
    closed = true;
    servers.forEach(RdmaServerEndpoint::release);
    endpoints.keySet().forEach(RdmaEndpoint::closeQuietly);
    connections.close();
    synchronized (domains) {
      ownDomains.forEach(ProtectionDomain::close);
      ownDomains.clear();
      domains.clear();
    }
  }
}
