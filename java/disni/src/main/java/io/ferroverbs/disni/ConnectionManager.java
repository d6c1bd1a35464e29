package io.ferroverbs.disni;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED;

import com.ibm.disni.util.DiSNILogger;
import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.disni.verbs.RdmaConnParam;
import com.ibm.disni.verbs.RdmaEventChannel;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.Objects;

/** DiSNI's connection manager. */
public final class ConnectionManager extends RdmaCm {
  private static final SocketAddress NO_ADDRESS = new InetSocketAddress(0);

  /** Holds no state of its own. */
  public ConnectionManager() {}

  private static ConnectionId ours(RdmaCmId id) {
    return ((Id) id).id;
  }

  @Override
  public RdmaEventChannel createEventChannel() throws IOException {
    return new Events(EventChannel.createEventChannel());
  }

  @Override
  public RdmaCmId createId(RdmaEventChannel channel, short portSpace) throws IOException {
    if (portSpace != RDMA_PS_TCP) {
      throw Failures.unsupported("create id", "port space " + portSpace, "Use RDMA_PS_TCP");
    }
    return ((Events) channel).newId();
  }

  @Override
  public IbvQP createQP(RdmaCmId id, IbvPd pd, IbvQPInitAttr attribute) throws IOException {
    return ((Id) id).addQueuePair((Domain) pd, attribute);
  }

  @Override
  public void bindAddr(RdmaCmId id, SocketAddress address) throws IOException {
    ours(id).bindAddress(address);
  }

  @Override
  public void listen(RdmaCmId id, int backlog) throws IOException {
    ConnectionId listener = ours(id);
    listener.listen(Math.max(backlog, 0));
    String device = Objects.toString(listener.getVerbsContext(), "the adapters and shm0");
    DiSNILogger.getLogger().info("listening at {} on {}", listener.getSourceAddress(), device);
  }

  @Override
  public void resolveAddr(RdmaCmId id, SocketAddress source, SocketAddress destination, int timeout)
      throws IOException {
    ((Id) id)
        .advance(
            RDMA_CM_EVENT_ADDR_RESOLVED, it -> it.resolveAddress(source, destination, timeout));
  }

  @Override
  public void resolveRoute(RdmaCmId id, int timeout) throws IOException {
    ((Id) id).advance(RDMA_CM_EVENT_ROUTE_RESOLVED, it -> it.resolveRoute(timeout));
  }

  @Override
  public void connect(RdmaCmId id, RdmaConnParam asked) throws IOException {
    ConnectionParameter parameter = Parameters.toOurs(asked);
    ((Id) id).advance(RDMA_CM_EVENT_ESTABLISHED, it -> it.connect(parameter));
  }

  @Override
  public void accept(RdmaCmId id, RdmaConnParam asked) throws IOException {
    ((Id) id).answer(Parameters.toOurs(asked));
  }

  @Override
  public RdmaCmEvent getCmEvent(RdmaEventChannel channel, int timeout) throws IOException {
    return ((Events) channel).next(timeout);
  }

  /** An event is acknowledged as it is taken. */
  @Override
  public int ackCmEvent(RdmaCmEvent event) {
    return 0;
  }

  @Override
  public int disconnect(RdmaCmId id) throws IOException {
    ours(id).disconnect();
    return 0;
  }

  @Override
  public SocketAddress getSrcAddr(RdmaCmId id) {
    return Objects.requireNonNullElse(ours(id).getSourceAddress(), NO_ADDRESS);
  }

  @Override
  public SocketAddress getDstAddr(RdmaCmId id) {
    return Objects.requireNonNullElse(ours(id).getDestinationAddress(), NO_ADDRESS);
  }

  @Override
  public int destroyEventChannel(RdmaEventChannel channel) throws IOException {
    return Failures.destroy("the event channel", channel.isOpen(), channel::close);
  }

  @Override
  public int destroyCmId(RdmaCmId id) throws IOException {
    return Failures.destroy("the id", id.isOpen(), id::close);
  }

  @Override
  public int destroyQP(RdmaCmId id) throws IOException {
    IbvQP queuePair = id.getQp();
    // An endpoint whose connect has failed asks for this whether or not it got that far.
    return queuePair == null
        ? -1
        : Failures.destroy("the queue pair", queuePair.isOpen(), queuePair::close);
  }

  /** Closing an id closes its queue pair in any case. */
  @Override
  public int destroyEp(RdmaCmId id) throws IOException {
    return destroyCmId(id);
  }
}
