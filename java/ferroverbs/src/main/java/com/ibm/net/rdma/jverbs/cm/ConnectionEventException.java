package com.ibm.net.rdma.jverbs.cm;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.net.SocketAddress;

/** A connection failed. The message gives the event, its status and the peer's address. */
public final class ConnectionEventException extends VerbsException {
  private static final long serialVersionUID = 1L;

  /** The event that came in place of the expected one. */
  private final ConnectionEvent.EventType type;

  /** Its status. */
  private final int status;

  /** The other end. */
  private final SocketAddress peer;

  /** What the peer passed with a rejection. */
  private final byte[] privateData;

  ConnectionEventException(ConnectionEvent event, SocketAddress peer, int errno, String remedy) {
    super(Kind.CONNECTION, "connect", errno, event.toString(), remedy);
    type = event.getEventType();
    status = event.getStatus();
    this.peer = peer;
    privateData = event.getPrivateData();
  }

  /** Returns the event that came in place of the expected one. */
  public ConnectionEvent.EventType getEventType() {
    return type;
  }

  /** Returns the event's status, as {@link ConnectionEvent#getStatus} describes it. */
  public int getStatus() {
    return status;
  }

  /** Returns the other end's address, or null if there is none. */
  public SocketAddress getDestinationAddress() {
    return peer;
  }

  /** Returns what the peer passed with a rejection. */
  public byte[] getPrivateData() {
    return privateData.clone();
  }
}
