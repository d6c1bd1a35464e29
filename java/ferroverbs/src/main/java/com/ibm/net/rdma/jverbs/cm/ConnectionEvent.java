package com.ibm.net.rdma.jverbs.cm;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Codes;
import java.net.SocketAddress;
import java.util.concurrent.atomic.AtomicBoolean;

/** Something that happened to a connection id. {@link #toString} says what, in words. */
public final class ConnectionEvent {
  /** What happened. */
  public enum EventType {
    /** The address was resolved. */
    RDMA_CM_EVENT_ADDR_RESOLVED,
    /** The address could not be resolved. */
    RDMA_CM_EVENT_ADDR_ERROR,
    /** The route was resolved. */
    RDMA_CM_EVENT_ROUTE_RESOLVED,
    /** The route could not be resolved. */
    RDMA_CM_EVENT_ROUTE_ERROR,
    /** A peer asks to connect. */
    RDMA_CM_EVENT_CONNECT_REQUEST,
    /** Never reported, since an id connects only with a queue pair. */
    RDMA_CM_EVENT_CONNECT_RESPONSE,
    /** The connection could not be set up. */
    RDMA_CM_EVENT_CONNECT_ERROR,
    /** The peer is unreachable. */
    RDMA_CM_EVENT_UNREACHABLE,
    /** Nothing listens there, or the listener refused. */
    RDMA_CM_EVENT_REJECTED,
    /** The connection is established. */
    RDMA_CM_EVENT_ESTABLISHED,
    /** The connection has ended. */
    RDMA_CM_EVENT_DISCONNECTED,
    /** The device is being removed. */
    RDMA_CM_EVENT_DEVICE_REMOVAL,
    /** Never reported, since this library has no multicast. */
    RDMA_CM_EVENT_MULTICAST_JOIN,
    /** Never reported, since this library has no multicast. */
    RDMA_CM_EVENT_MULTICAST_ERROR,
    /** The interface's hardware address changed. */
    RDMA_CM_EVENT_ADDR_CHANGE,
    /** Never reported, since programs take any event after a disconnect for a failure. */
    RDMA_CM_EVENT_TIMEWAIT_EXIT;

    private static final Codes<EventType> CODES = new Codes<>(values(), EventType::getValue);

    /** Returns the number in C's {@code rdma_cm_event_type}, whose order this enum has. */
    public int getValue() {
      return ordinal();
    }

    boolean endsConnection() {
      return switch (this) {
        case RDMA_CM_EVENT_CONNECT_ERROR,
            RDMA_CM_EVENT_UNREACHABLE,
            RDMA_CM_EVENT_REJECTED,
            RDMA_CM_EVENT_DISCONNECTED,
            RDMA_CM_EVENT_DEVICE_REMOVAL ->
            true;
        default -> false;
      };
    }
  }

  final AtomicBoolean acknowledged = new AtomicBoolean();
  private final ConnectionId id;
  private final ConnectionId listener;
  private final SocketAddress peer;
  private final long[] report;
  private final byte[] privateData;
  private final String text;
  private final String remedy;

  ConnectionEvent(
      ConnectionId id,
      ConnectionId listener,
      long[] report,
      byte[] privateData,
      String text,
      String remedy) {
    this.id = id;
    this.listener = listener;
    peer = id.getDestinationAddress();
    this.report = report;
    this.privateData = privateData;
    this.text = text;
    this.remedy = remedy.isEmpty() ? null : remedy;
  }

  /** Returns what happened. */
  public EventType getEventType() {
    return EventType.CODES.find(report[Abi.REPORT_KIND], EventType.RDMA_CM_EVENT_CONNECT_ERROR);
  }

  /** Returns the id that it happened to. For a connection request, that is the new id. */
  public ConnectionId getConnectionId() {
    return id;
  }

  /** Returns the listener that a connection request came to, or null for any other event. */
  public ConnectionId getListenId() {
    return listener;
  }

  /**
   * Returns zero, a negated system error number, or InfiniBand's positive reason for a rejection.
   */
  public int getStatus() {
    return (int) report[Abi.REPORT_STATUS];
  }

  /** Returns what the peer passed to connect, accept or reject. Adapters may pad it with zeroes. */
  public byte[] getPrivateData() {
    return privateData.clone();
  }

  /** Returns, for a request or an acceptance, how many reads the peer wants served at once. */
  public int getResponderResources() {
    return (int) report[Abi.REPORT_RESPONDER_RESOURCES];
  }

  /** Returns, for a request or an acceptance, how many reads the peer serves at once. */
  public int getInitiatorDepth() {
    return (int) report[Abi.REPORT_INITIATOR_DEPTH];
  }

  /** Returns this event if it is of the expected type, and otherwise throws its description. */
  public ConnectionEvent require(EventType expected) throws ConnectionEventException {
    if (getEventType() != Checks.given("the expected type", expected)) {
      throw new ConnectionEventException(this, peer, (int) report[Abi.REPORT_ERRNO], remedy);
    }
    return this;
  }

  @Override
  public String toString() {
    return getEventType() + ": " + text;
  }
}
