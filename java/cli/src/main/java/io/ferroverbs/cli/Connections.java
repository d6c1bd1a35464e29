package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.endpoints.RdmaPassiveEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicReference;

/** Connects and accepts one kind of connection. */
final class Connections<C extends Connection> extends RdmaPassiveEndpointGroup<C> {
  final Duration timeout;
  private final VerbsContext device;

  interface Factory<C extends Connection> {
    C create(Connections<?> group, ConnectionId id) throws IOException;
  }

  /** A null device has one chosen by the address. */
  Connections(VerbsContext device, Duration timeout, Factory<C> factory) throws IOException {
    this(device, timeout, factory, new AtomicReference<>());
  }

  private Connections(
      VerbsContext device,
      Duration timeout,
      Factory<C> factory,
      AtomicReference<Connections<C>> self)
      throws IOException {
    super(id -> factory.create(self.get(), id));
    this.device = device;
    this.timeout = timeout;
    self.set(this);
  }

  @Override
  protected ConnectionParameter getConnectionParameter(C connection) throws IOException {
    ConnectionParameter parameter = new ConnectionParameter();
    parameter.setPrivateData(connection.prepare());
    return parameter;
  }

  RdmaServerEndpoint<C> listen(InetSocketAddress address) throws IOException {
    return (device == null ? createServerEndpoint() : createServerEndpoint(device))
        .bind(address, 0);
  }

  /** The source may be null. */
  C connect(InetSocketAddress source, InetSocketAddress server)
      throws IOException, InterruptedException {
    C connection = device == null ? createEndpoint() : createEndpoint(device);
    if (source != null) {
      connection.getConnectionId().bindAddress(source);
    }
    connection.connect(server, (int) timeout.toMillis());
    DeviceAttribute used = connection.getConnectionId().getVerbsContext().queryDevice();
    if (used.getTransport() == DeviceAttribute.Transport.IBV_TRANSPORT_IWARP
        && !used.supports(DeviceAttribute.Capability.EMBEDDED)) {
      // A Soft-iWARP server can miss a message that comes right after the handshake.
      Thread.sleep(100);
    }
    return connection;
  }
}
