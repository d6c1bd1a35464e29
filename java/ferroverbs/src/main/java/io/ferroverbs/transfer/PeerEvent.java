package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;

/** Something that has happened to a peer. */
public final class PeerEvent {
  /** What has happened. */
  public enum Kind {
    /** Its connection has been made, whichever side has called. */
    CONNECTED,
    /** Its queue was full, and half has left. */
    WRITABLE,
    /** One side has closed the connection in good order. */
    CLOSED,
    /**
     * The connection has broken, timed out or been aborted, or one that was started could not be
     * made.
     */
    LOST
  }

  private final Kind kind;
  private final Peer peer;

  PeerEvent(int code, Peer peer) {
    this.peer = peer;
    kind =
        switch (code) {
          case Abi.EVENT_CONNECTED -> Kind.CONNECTED;
          case Abi.EVENT_WRITABLE -> Kind.WRITABLE;
          case Abi.EVENT_CLOSED -> Kind.CLOSED;
          default -> Kind.LOST;
        };
  }

  /** Returns what has happened. */
  public Kind getKind() {
    return kind;
  }

  /** Returns to whom. Once it has left, {@link Peer#getFailure} gives the cause. */
  public Peer getPeer() {
    return peer;
  }

  @Override
  public String toString() {
    return peer + ": " + kind;
  }
}
