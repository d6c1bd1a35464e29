package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.expect;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.AddressAttribute;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.PortAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.function.Executable;

/**
 * A device under test, and an address that it serves. One that is named and absent fails the run.
 */
record Device(VerbsContext context, InetAddress ip) {
  static List<Device> all() throws IOException {
    String named = System.getenv().getOrDefault("FERROVERBS_TEST_DEVICES", "").strip();
    List<Device> devices = new ArrayList<>();
    for (String entry : (named.isEmpty() ? "shm0=127.0.0.1 tcp0=127.0.0.1" : named).split("\\s+")) {
      devices.add(of(entry.split("=")[0], entry.split("=")[1]));
    }
    return devices;
  }

  static Device of(String name, String address) throws IOException {
    return new Device(VerbsContext.open(name), InetAddress.getByName(address));
  }

  static Device shm0() throws IOException {
    return of("shm0", "127.0.0.1");
  }

  boolean has(DeviceAttribute.Capability capability) {
    return context.queryDevice().supports(capability);
  }

  /**
   * Whether this is the kernel's rxe or siw, whose known departures from the manual a test allows.
   */
  boolean is(String driver) {
    return context.getDeviceName().startsWith(driver);
  }

  /** The kernel's Soft-iWARP can miss a frame that comes right after its handshake. */
  void letSettle() throws InterruptedException {
    Thread.sleep(is("siw") ? 100 : 0);
  }

  InetSocketAddress port(int number) {
    return new InetSocketAddress(ip, number);
  }

  ConnectionId newId(EventChannel events) throws IOException {
    return ConnectionId.create(events, PortSpace.RDMA_PS_TCP, context);
  }

  ConnectionId listen(EventChannel events) throws IOException {
    ConnectionId listener = newId(events);
    listener.bindAddress(port(0));
    listener.listen(0);
    return listener;
  }

  ConnectionId resolve(EventChannel events, SocketAddress source, SocketAddress server)
      throws IOException {
    ConnectionId id = newId(events);
    id.resolveAddress(source, server, 5000);
    expect(events, RDMA_CM_EVENT_ADDR_RESOLVED);
    id.resolveRoute(5000);
    expect(events, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return id;
  }

  /** The way from the device to itself. */
  AddressAttribute ownAddress() throws IOException {
    PortAttribute port = context.queryPort(1);
    AddressAttribute address = new AddressAttribute(1, port.getLid());
    for (int index = 0; index < port.getGidTableLength(); index++) {
      byte[] gid = context.queryGid(1, index);
      if (InetAddress.getByAddress(gid).equals(ip)) {
        return address.setGlobalRoute(gid, index);
      }
    }
    return address;
  }

  void assertUnsupported(Executable call) {
    assertFails(VerbsException.Kind.UNSUPPORTED, context.getDeviceName(), call);
  }

  @Override
  public String toString() {
    return context.getDeviceName();
  }
}
