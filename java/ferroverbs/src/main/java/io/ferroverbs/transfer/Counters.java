package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/** A worker's or a peer's figures at one moment. A worker's totals include its departed peers. */
public final class Counters {
  private static final String[] NAMES = Abi.COUNTER_NAMES.split(" ");

  private final long[] figures;

  Counters(long[] figures) {
    this.figures = figures;
  }

  /** Returns the sends that have succeeded. */
  public long getMessagesSent() {
    return figures[Abi.COUNTER_MESSAGES_SENT];
  }

  /** Returns the bytes of the sends that have succeeded. */
  public long getBytesSent() {
    return figures[Abi.COUNTER_BYTES_SENT];
  }

  /** Returns the messages that the program has received. */
  public long getMessagesReceived() {
    return figures[Abi.COUNTER_MESSAGES_RECEIVED];
  }

  /** Returns the bytes of the messages that the program has received. */
  public long getBytesReceived() {
    return figures[Abi.COUNTER_BYTES_RECEIVED];
  }

  /** Returns the bytes of this side's puts that have succeeded. */
  public long getBytesPut() {
    return figures[Abi.COUNTER_BYTES_PUT];
  }

  /** Returns the bytes of this side's gets that have succeeded. */
  public long getBytesGot() {
    return figures[Abi.COUNTER_BYTES_GOT];
  }

  /**
   * Returns the bytes that peers have written here. No adapter tells of those, nor {@code shm0}
   * where a peer has mapped a whole region.
   */
  public long getBytesWrittenByPeers() {
    return figures[Abi.COUNTER_BYTES_WRITTEN_BY_PEERS];
  }

  /**
   * Returns the same for reads: gets, messages that were read in place, and a byte for each check
   * of life.
   */
  public long getBytesReadByPeers() {
    return figures[Abi.COUNTER_BYTES_READ_BY_PEERS];
  }

  /**
   * Returns the requests with a peer that have failed, or that a full queue has refused. Cancelled
   * ones do not count.
   */
  public long getFailedRequests() {
    return figures[Abi.COUNTER_FAILED_REQUESTS];
  }

  /** Returns the sends, puts and gets that are open now. */
  public long getQueuedRequests() {
    return figures[Abi.COUNTER_QUEUED_REQUESTS];
  }

  /** Returns the bytes of the sends that are open now. */
  public long getQueuedBytes() {
    return figures[Abi.COUNTER_QUEUED_BYTES];
  }

  /** Returns the bytes that it holds now of messages that no receive has taken. */
  public long getUnexpectedBytes() {
    return figures[Abi.COUNTER_UNEXPECTED_BYTES];
  }

  /** Returns the messages that were dropped for their tags. */
  public long getDiscardedMessages() {
    return figures[Abi.COUNTER_DISCARDED_MESSAGES];
  }

  /**
   * Returns the bytes that are registered now: all of a worker's protection domain, or a peer's
   * packets.
   */
  public long getRegisteredBytes() {
    return figures[Abi.COUNTER_REGISTERED_BYTES];
  }

  /** Returns the peers that are connected now. */
  public long getConnectedPeers() {
    return figures[Abi.COUNTER_CONNECTED_PEERS];
  }

  /** Returns the peers whose connections have ended with no orderly close. */
  public long getLostPeers() {
    return figures[Abi.COUNTER_LOST_PEERS];
  }

  /** Returns the clients that a worker has refused, denied or dropped before they were peers. */
  public long getRefusedClients() {
    return figures[Abi.COUNTER_REFUSED_CLIENTS];
  }

  /** Returns the peers' events that a worker has dropped, as nobody took them. */
  public long getDroppedEvents() {
    return figures[Abi.COUNTER_DROPPED_EVENTS];
  }

  /** Returns each figure by a name such as {@code bytes_sent}, for a system of metrics. */
  public Map<String, Long> toMap() {
    Map<String, Long> named = new LinkedHashMap<>();
    for (int index = 0; index < NAMES.length; index++) {
      named.put(NAMES[index], figures[index]);
    }
    return Collections.unmodifiableMap(named);
  }

  @Override
  public String toString() {
    return toMap().toString();
  }
}
