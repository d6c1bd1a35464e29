package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.util.EnumSet;
import java.util.Set;

/** A device's capabilities and limits. */
public final class DeviceAttribute {
  /** A feature or behaviour in which devices differ. Later releases may add more. */
  public enum Capability {
    /** Sends can carry immediate data. */
    SEND_WITH_IMMEDIATE(Abi.CAN_SEND_WITH_IMMEDIATE),
    /** Writes can carry immediate data. */
    WRITE_WITH_IMMEDIATE(Abi.CAN_WRITE_WITH_IMMEDIATE),
    /** Compare-and-swap and fetch-and-add. */
    ATOMICS(Abi.CAN_ATOMICS),
    /** Queue pairs can share a receive queue. */
    SHARED_RECEIVE_QUEUE(Abi.CAN_SHARED_RECEIVE_QUEUE),
    /** Unreliable datagram queue pairs and address handles. */
    DATAGRAMS(Abi.CAN_DATAGRAMS),
    /** Regions can be registered without pinning them. */
    ON_DEMAND_PAGING(Abi.CAN_ON_DEMAND_PAGING),
    /** Queue pairs can be connected without the connection manager. */
    MANUAL_CONNECTION(Abi.CAN_MANUAL_CONNECTION),
    /** A send that finds no receive waits for one, instead of ending the connection. */
    RECEIVER_NOT_READY(Abi.CAN_RECEIVER_NOT_READY),
    /** A send or write completes only once the peer has placed it, so it reports a refusal. */
    COMPLETION_MEANS_PLACED(Abi.CAN_COMPLETION_MEANS_PLACED),
    /** Its port numbers are separate from TCP's. */
    OWN_PORT_SPACE(Abi.CAN_OWN_PORT_SPACE),
    /** It is part of this library, and needs no adapter or driver. */
    EMBEDDED(Abi.CAN_EMBEDDED),
    /** Reliable queue pairs, which connection ids, endpoints and workers need. */
    RELIABLE_CONNECTIONS(Abi.CAN_RELIABLE_CONNECTIONS),
    /** A read may land in memory that peers have no right to write. iWARP adapters lack this. */
    READS_INTO_PRIVATE_MEMORY(Abi.CAN_READS_INTO_PRIVATE_MEMORY);

    private final int bit;

    Capability(int bit) {
      this.bit = bit;
    }
  }

  /** An operation that may work on regions registered for on-demand paging. */
  public enum PagingOperation {
    /** Sends. */
    SEND(Abi.PAGING_SEND),
    /** Receives. */
    RECEIVE(Abi.PAGING_RECEIVE),
    /** Writes. */
    WRITE(Abi.PAGING_WRITE),
    /** Reads. */
    READ(Abi.PAGING_READ),
    /** Atomic operations. */
    ATOMIC(Abi.PAGING_ATOMIC),
    /** Receives on a shared queue. */
    SHARED_RECEIVE(Abi.PAGING_SHARED_RECEIVE);

    private final int bit;

    PagingOperation(int bit) {
      this.bit = bit;
    }
  }

  /** The family of protocols whose rules a device follows. */
  public enum Transport {
    /** InfiniBand, which includes RoCE. */
    IBV_TRANSPORT_IB,
    /** iWARP. */
    IBV_TRANSPORT_IWARP,
    /** A vendor's own, as on AWS's EFA. */
    IBV_TRANSPORT_UNSPECIFIED
  }

  private final long[] record;
  private final String firmware;

  DeviceAttribute(long[] record, String firmware) {
    this.record = record;
    this.firmware = firmware;
  }

  /** Tells whether the device has a capability. */
  public boolean supports(Capability capability) {
    return (record[Abi.DEVICE_CAPABILITIES] & Checks.given("the capability", capability).bit) != 0;
  }

  /** Returns every capability that the device has. */
  public Set<Capability> getCapabilities() {
    Set<Capability> offered = EnumSet.allOf(Capability.class);
    offered.removeIf(capability -> !supports(capability));
    return offered;
  }

  /** Returns what on-demand paging covers on one type of queue pair. */
  public Set<PagingOperation> getPagingOperations(QueuePair.Type type) {
    long bits =
        switch (Checks.given("the queue pair type", type)) {
          case IBV_QPT_RC -> record[Abi.DEVICE_RELIABLE_PAGING];
          case IBV_QPT_UD -> record[Abi.DEVICE_DATAGRAM_PAGING];
          case IBV_QPT_UC -> 0;
        };
    Set<PagingOperation> covered = EnumSet.allOf(PagingOperation.class);
    covered.removeIf(operation -> (bits & operation.bit) == 0);
    return covered;
  }

  /** Returns whose rules the device follows. */
  public Transport getTransport() {
    return switch ((int) record[Abi.DEVICE_TRANSPORT]) {
      case Abi.TRANSPORT_INFINI_BAND -> Transport.IBV_TRANSPORT_IB;
      case Abi.TRANSPORT_IWARP -> Transport.IBV_TRANSPORT_IWARP;
      default -> Transport.IBV_TRANSPORT_UNSPECIFIED;
    };
  }

  /** Returns the firmware's version, or the library's for an embedded device. */
  public String getFirmwareVersion() {
    return firmware;
  }

  /** Returns the globally unique identifier, or zero. */
  public long getNodeGuid() {
    return record[Abi.DEVICE_GUID];
  }

  /** Returns the manufacturer's number, or zero. */
  public int getVendorId() {
    return (int) record[Abi.DEVICE_VENDOR];
  }

  /** Returns the number of ports. */
  public int getPortCount() {
    return limit(Abi.DEVICE_PORTS);
  }

  /** Returns the number of interrupt vectors that completion queues can be spread over. */
  public int getCompletionVectors() {
    return limit(Abi.DEVICE_COMPLETION_VECTORS);
  }

  /** Returns the size of the largest region, in bytes. */
  public long getMaxRegionSize() {
    return record[Abi.DEVICE_MAX_REGION_SIZE];
  }

  /** Returns the most queue pairs. */
  public int getMaxQueuePairs() {
    return limit(Abi.DEVICE_MAX_QUEUE_PAIRS);
  }

  /** Returns the most requests in one send or receive queue. */
  public int getMaxWorkRequest() {
    return limit(Abi.DEVICE_MAX_QUEUE_DEPTH);
  }

  /** Returns the most elements in one request. */
  public int getMaxSge() {
    return limit(Abi.DEVICE_MAX_ELEMENTS);
  }

  /** Returns the most elements in one read. */
  public int getMaxReadSge() {
    return limit(Abi.DEVICE_MAX_READ_ELEMENTS);
  }

  /** Returns the most entries in one completion queue. */
  public int getMaxCompletionEntries() {
    return limit(Abi.DEVICE_MAX_COMPLETIONS);
  }

  /** Returns the highest responder resources: incoming reads and atomics served at once. */
  public int getMaxQpRdAtom() {
    return limit(Abi.DEVICE_MAX_RESPONDER_RESOURCES);
  }

  /** Returns the highest initiator depth: outgoing reads and atomics in flight at once. */
  public int getMaxQpInitRdAtom() {
    return limit(Abi.DEVICE_MAX_INITIATOR_DEPTH);
  }

  /** Returns the most requests in one shared receive queue. */
  public int getMaxSharedWorkRequest() {
    return limit(Abi.DEVICE_MAX_SHARED_QUEUE_DEPTH);
  }

  /** Returns the most elements in one request of a shared receive queue. */
  public int getMaxSharedSge() {
    return limit(Abi.DEVICE_MAX_SHARED_QUEUE_ELEMENTS);
  }

  private int limit(int field) {
    return (int) Math.min(record[field], Integer.MAX_VALUE);
  }
}
