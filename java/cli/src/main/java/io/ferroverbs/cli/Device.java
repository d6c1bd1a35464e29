package io.ferroverbs.cli;

import static java.util.stream.Collectors.joining;

import com.google.gson.annotations.SerializedName;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.GidEntry;
import com.ibm.net.rdma.jverbs.verbs.PortAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.net.InetAddress;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.List;
import java.util.Locale;

/** A device as it is shown. Its addresses are those of this host that it serves, IPv4 first. */
record Device(
    String name,
    boolean embedded,
    String transport,
    String vendor,
    String guid,
    String firmware,
    List<String> addresses,
    List<Port> ports,
    List<String> capabilities,
    Limits limits)
    implements Subcommand.Result {

  record Port(int number, String state, String linkLayer, int mtu, int lid, List<Gid> gids) {
    boolean isActive() {
      return state.startsWith("active");
    }

    String text() {
      return Subcommand.Result.format("%s, link %s, MTU %d, LID %d", state, linkLayer, mtu, lid)
          + gids.stream().map(it -> row("  GID " + it.index, it.text())).collect(joining());
    }
  }

  /** The type and the interface may be null. */
  record Gid(
      int index, String gid, String type, @SerializedName("interface") String interfaceName) {
    String text() {
      return gid
          + (type == null ? "" : ", " + type)
          + (interfaceName == null ? "" : " on " + interfaceName);
    }
  }

  record Limits(
      int queuePairs, int queueDepth, int elements, int completions, int reads, long regionSize) {
    String text() {
      return Subcommand.Result.format(
          "%,d queue pairs, %,d requests in a queue, %d elements, %,d completions,"
              + " %d reads in flight, regions of %s",
          queuePairs,
          queueDepth,
          elements,
          completions,
          reads,
          regionSize == Long.MAX_VALUE ? "any size" : Quantities.bytes(regionSize));
    }
  }

  static Device describe(VerbsContext context) throws IOException {
    DeviceAttribute device = context.queryDevice();
    boolean embedded = device.supports(DeviceAttribute.Capability.EMBEDDED);
    List<Port> ports = new ArrayList<>();
    for (int number = 1; number <= device.getPortCount(); number++) {
      ports.add(port(context, number));
    }
    return new Device(
        context.getDeviceName(),
        embedded,
        word(device.getTransport(), "IBV_TRANSPORT_"),
        "0x" + Integer.toHexString(device.getVendorId()),
        inGroups(HexFormat.of().toHexDigits(device.getNodeGuid())),
        device.getFirmwareVersion(),
        context.getAddresses().stream().map(InetAddress::getHostAddress).toList(),
        ports,
        device.getCapabilities().stream().map(it -> word(it, "")).toList(),
        new Limits(
            device.getMaxQueuePairs(),
            device.getMaxWorkRequest(),
            device.getMaxSge(),
            device.getMaxCompletionEntries(),
            device.getMaxQpInitRdAtom(),
            device.getMaxRegionSize()));
  }

  boolean hasActivePort() {
    return ports.stream().anyMatch(Port::isActive);
  }

  boolean canConnect() {
    return hasActivePort() && !addresses.isEmpty();
  }

  /**
   * Where it tests itself. An embedded device stays on loopback, and opens nothing to the network.
   */
  InetAddress ownAddress() throws IOException {
    if (!embedded && addresses.isEmpty()) {
      throw new IOException(name + " has no address");
    }
    return embedded ? InetAddress.getLoopbackAddress() : InetAddress.getByName(addresses.get(0));
  }

  private static Port port(VerbsContext context, int number) throws IOException {
    PortAttribute port = context.queryPort(number);
    List<Gid> gids = new ArrayList<>();
    for (int index = 0; index < port.getGidTableLength(); index++) {
      byte[] gid = context.queryGid(number, index);
      if (!Arrays.equals(gid, new byte[gid.length])) {
        GidEntry entry = context.queryGidEntry(number, index);
        gids.add(
            new Gid(
                index,
                inGroups(HexFormat.of().formatHex(gid)),
                entry.getType() == null ? null : nameOf(entry.getType()),
                entry.getInterfaceName()));
      }
    }
    return new Port(
        number,
        word(port.getState(), "IBV_PORT_"),
        word(port.getLinkLayer(), "IBV_LINK_LAYER_"),
        port.getActiveMtu().getBytes(),
        port.getLid(),
        gids);
  }

  private static String inGroups(String digits) {
    return digits.replaceAll("(....)(?=.)", "$1:");
  }

  private static String nameOf(GidEntry.Type type) {
    return switch (type) {
      case IBV_GID_TYPE_IB -> "InfiniBand";
      case IBV_GID_TYPE_ROCE_V1 -> "RoCE v1";
      case IBV_GID_TYPE_ROCE_V2 -> "RoCE v2";
    };
  }

  private static String word(Enum<?> constant, String prefix) {
    return constant.name().substring(prefix.length()).toLowerCase(Locale.ROOT);
  }

  private static String row(String label, String value) {
    return Subcommand.Result.format("%n  %-13s %s", label, value.isEmpty() ? "none" : value);
  }

  @Override
  public String text() {
    return name
        + row("kind", (embedded ? "embedded" : "adapter") + ", transport " + transport)
        + (embedded ? "" : row("vendor", vendor + ", node GUID " + guid))
        + row("firmware", firmware)
        + row("addresses", String.join(", ", addresses))
        + ports.stream().map(it -> row("port " + it.number, it.text())).collect(joining())
        + row("capabilities", String.join(", ", capabilities))
        + row("limits", limits.text());
  }
}
