package io.ferroverbs.cli;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.Ferroverbs;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import picocli.CommandLine.Command;
import picocli.CommandLine.Parameters;

@Command(
    name = "doctor",
    description = {
      "Finds out why RDMA does not work here, and tests each device.",
      "The exit status is 1 after a problem, but not after a warning."
    })
final class Doctor extends Subcommand {
  private static final Duration PATIENCE = Duration.ofSeconds(10);
  private static final int PINGS = 10;
  private static final int PING_SIZE = 4096;

  @Parameters(paramLabel = "HOST", description = "Also show which device would reach these.")
  private List<Address> destinations = List.of();

  private boolean healthy = true;
  private boolean hasAdapter;

  private interface Check {
    void run() throws IOException, InterruptedException;
  }

  @Override
  boolean run() throws IOException, InterruptedException {
    attempt("ferroverbs", "See the manual's page on troubleshooting", this::checkNativeLibrary);
    if (!healthy) {
      return false;
    }
    List<Finding> host = new Host(Path.of("/")).examine(VerbsContext.getDeviceNames());
    attempt("device", "Correct the name", this::namedDevice);
    if (!healthy) {
      // What is wrong with the host may be why the device is missing. What is right is beside the
      // point.
      host.stream().filter(it -> it.level() != Finding.Level.OK).forEach(this::note);
      return false;
    }
    host.forEach(this::note);
    List<Device> devices = new ArrayList<>();
    attempt("device", "Read dmesg", () -> openAll(devices));
    if (!isDeviceNamed()) {
      attempt("setting", "Correct FERROVERBS_DEVICE", this::checkDefaultDevice);
    }
    for (Address destination : destinations) {
      attempt(
          "route",
          "Check the name, and that `ip route get` leads through an interface of the device",
          () -> checkRoute(destination));
    }
    for (Device device : devices) {
      attempt(
          "self-test",
          "Mend what is listed above. For an adapter, try rdma-core's rping, and read dmesg",
          () -> selfTest(device));
    }
    return healthy;
  }

  private void note(Finding finding) {
    healthy &= finding.level() != Finding.Level.PROBLEM;
    print(finding);
  }

  private void attempt(String name, String remedy, Check check) throws InterruptedException {
    try {
      check.run();
    } catch (IOException | IllegalArgumentException failure) {
      note(Finding.problem(name, failure, remedy));
    }
  }

  private void checkNativeLibrary() throws IOException {
    Ferroverbs.ensureAvailable();
    String platform = System.getProperty("os.arch") + ", Java " + Runtime.version();
    note(Finding.ok("ferroverbs", Ferroverbs.getVersion() + " loads on " + platform));
  }

  private void checkDefaultDevice() throws IOException {
    note(Finding.ok("setting", "the default device is " + VerbsContext.openDefault()));
  }

  /** Collects the devices that are fit for a self-test. */
  private void openAll(List<Device> usable) throws IOException, InterruptedException {
    List<Finding> idle = new ArrayList<>();
    for (String name : deviceNames()) {
      attempt(
          "device",
          "Check the device file of " + name + ", and read dmesg",
          () -> {
            VerbsContext context = VerbsContext.open(name);
            Device device = Device.describe(context);
            if (device.embedded() || (checkKind(context) && checkPorts(device, idle))) {
              usable.add(device);
            }
          });
    }
    // An unused port is common, and is often a device of its own. It is a problem only if none is
    // in use.
    hasAdapter = !usable.stream().allMatch(Device::embedded);
    Finding.Level level = hasAdapter ? Finding.Level.WARNING : Finding.Level.PROBLEM;
    idle.forEach(it -> note(new Finding(level, it.check(), it.found(), it.remedy())));
  }

  private boolean checkKind(VerbsContext adapter) {
    if (!adapter.queryDevice().supports(DeviceAttribute.Capability.RELIABLE_CONNECTIONS)) {
      note(
          Finding.warning(
              "device",
              adapter + " has no reliable connections, like AWS's EFA, so it serves only datagrams",
              "For connections between hosts, name tcp0: FERROVERBS_DEVICE=tcp0"));
      return false;
    } else if (adapter.queryDevice().getNodeGuid() == 0) {
      note(
          Finding.problem(
              "device",
              adapter + " has a node GUID of zero, so librdmacm cannot use it",
              "Give the virtual function a GUID or a MAC address, as with `ip link set PARENT vf N"
                  + " node_guid …` or `… mac …`, and bind its driver again"));
      return false;
    }
    return true;
  }

  private boolean checkPorts(Device adapter, List<Finding> idle) {
    for (Device.Port port : adapter.ports()) {
      String found = adapter.name() + " port " + port.number() + " is " + port.state();
      String remedy =
          port.state().equals("down")
              ? "If it should be in use, check the cable and the switch, and run `ip link set"
                  + " INTERFACE up`"
              : "No subnet manager has configured it. Start opensm, or the switch's own";
      if (port.isActive()) {
        note(Finding.ok("port", found));
      } else {
        idle.add(Finding.warning("port", found, remedy));
      }
    }
    if (adapter.hasActivePort() && adapter.addresses().isEmpty()) {
      idle.add(
          Finding.warning(
              "address",
              "the connection manager has no IP address on " + adapter.name(),
              "Give its interface one with `ip address add`. InfiniBand needs `modprobe"
                  + " ib_ipoib`"));
    }
    return adapter.canConnect();
  }

  private void checkRoute(Address destination) throws IOException {
    VerbsContext named = namedDevice();
    try (EventChannel events = EventChannel.createEventChannel();
        ConnectionId id =
            named == null
                ? ConnectionId.create(events, PortSpace.RDMA_PS_TCP)
                : ConnectionId.create(events, PortSpace.RDMA_PS_TCP, named)) {
      InetSocketAddress address = destination.resolve(Ping.PORT);
      id.resolveAddress(null, address, (int) PATIENCE.toMillis());
      events.getConnectionEvent(-1).require(RDMA_CM_EVENT_ADDR_RESOLVED);
      VerbsContext device = id.getVerbsContext();
      if (address.getAddress().isLoopbackAddress()
          && !device.queryDevice().supports(DeviceAttribute.Capability.EMBEDDED)) {
        note(
            Finding.problem(
                "route",
                device + " is named, but loopback is none of its addresses",
                "Use an address that `devices` lists for it, or name no device"));
      } else if (named == null
          && !address.getAddress().isLoopbackAddress()
          && device.getDeviceName().equals("shm0")
          && hasAdapter) {
        note(
            Finding.warning(
                "route",
                "no adapter has "
                    + destination.host()
                    + ", so shm0 would serve it, which no other host reaches",
                "Use an address that `devices` lists for an adapter"));
      } else {
        note(Finding.ok("route", device + " would serve " + destination.host()));
      }
    }
  }

  private void selfTest(Device device) throws IOException, InterruptedException {
    InetAddress own = device.ownAddress();
    VerbsContext context = VerbsContext.open(device.name());
    try (Connections<PingConnection> connections =
        new Connections<>(context, PATIENCE, PingConnection::new)) {
      RdmaServerEndpoint<PingConnection> listener =
          connections.listen(new InetSocketAddress(own, 0));
      // A server that fails also fails its client, which says why.
      new Thread(new FutureTask<>(() -> listener.accept().serve(text -> {}))).start();
      PingConnection client =
          connections.connect(
              null, (InetSocketAddress) listener.getConnectionId().getSourceAddress());
      for (int round = 0; round < PINGS; round++) {
        client.ping(round, PING_SIZE, true);
      }
    } catch (IOException failure) {
      throw new IOException(device.name() + ": " + failure.getMessage(), failure);
    }
    note(
        Finding.ok(
            "self-test", device.name() + " sends, reads and writes on " + own.getHostAddress()));
  }
}
