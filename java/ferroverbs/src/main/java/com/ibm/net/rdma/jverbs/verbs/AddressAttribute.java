package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.nio.ByteBuffer;

/** The way to a remote port, for a datagram or for a queue pair that is connected by hand. */
public final class AddressAttribute {
  private static final int GID_BYTES = 16;
  private static final int DEFAULT_HOP_LIMIT = 64;

  private final long[] record;

  /** Starts from a local port, and leads to the port with this InfiniBand local identifier. */
  public AddressAttribute(int port, int lid) {
    record = new long[Abi.ADDRESS_FIELDS];
    record[Abi.ADDRESS_PORT] = Checks.notNegative("the port", port);
    record[Abi.ADDRESS_LID] = lid;
    record[Abi.ADDRESS_SOURCE_INDEX] = Abi.ABSENT;
    record[Abi.ADDRESS_HOP_LIMIT] = DEFAULT_HOP_LIMIT;
  }

  AddressAttribute(long[] record) {
    this.record = record;
  }

  long[] toRecord() {
    return record.clone();
  }

  /** Adds a global route, which Ethernet needs: the remote GID, and the index of the local one. */
  public AddressAttribute setGlobalRoute(byte[] destinationGid, int sourceGidIndex) {
    Checks.within(
        "the length of the GID",
        Checks.given("the GID", destinationGid).length,
        GID_BYTES,
        GID_BYTES);
    record[Abi.ADDRESS_SOURCE_INDEX] = Checks.notNegative("the GID index", sourceGidIndex);
    ByteBuffer gid = ByteBuffer.wrap(destinationGid);
    record[Abi.ADDRESS_GID_HIGH] = gid.getLong();
    record[Abi.ADDRESS_GID_LOW] = gid.getLong();
    return this;
  }

  /** Sets the service level, from 0 to 15. */
  public AddressAttribute setServiceLevel(int level) {
    record[Abi.ADDRESS_SERVICE_LEVEL] = level;
    return this;
  }

  /** Sets how many routers a packet on the global route may pass. The default is 64. */
  public AddressAttribute setHopLimit(int hops) {
    record[Abi.ADDRESS_HOP_LIMIT] = hops;
    return this;
  }

  /** Sets the global route's traffic class. */
  public AddressAttribute setTrafficClass(int trafficClass) {
    record[Abi.ADDRESS_TRAFFIC_CLASS] = trafficClass;
    return this;
  }

  /** Sets the global route's flow label, of 20 bits. */
  public AddressAttribute setFlowLabel(int label) {
    record[Abi.ADDRESS_FLOW_LABEL] = label;
    return this;
  }

  /** Returns the local port. */
  public int getPort() {
    return (int) record[Abi.ADDRESS_PORT];
  }

  /** Returns the remote port's local identifier. */
  public int getLid() {
    return (int) record[Abi.ADDRESS_LID];
  }

  /** Returns the remote GID, or null without a global route. */
  public byte[] getDestinationGid() {
    if (getSourceGidIndex() == Abi.ABSENT) {
      return null;
    }
    return ByteBuffer.allocate(GID_BYTES)
        .putLong(record[Abi.ADDRESS_GID_HIGH])
        .putLong(record[Abi.ADDRESS_GID_LOW])
        .array();
  }

  /** Returns the index of the local GID, or -1 without a global route. */
  public int getSourceGidIndex() {
    return (int) record[Abi.ADDRESS_SOURCE_INDEX];
  }

  /** Returns the service level. */
  public int getServiceLevel() {
    return (int) record[Abi.ADDRESS_SERVICE_LEVEL];
  }

  /** Returns the hop limit. */
  public int getHopLimit() {
    return (int) record[Abi.ADDRESS_HOP_LIMIT];
  }

  /** Returns the traffic class. */
  public int getTrafficClass() {
    return (int) record[Abi.ADDRESS_TRAFFIC_CLASS];
  }

  /** Returns the flow label. */
  public int getFlowLabel() {
    return (int) record[Abi.ADDRESS_FLOW_LABEL];
  }
}
