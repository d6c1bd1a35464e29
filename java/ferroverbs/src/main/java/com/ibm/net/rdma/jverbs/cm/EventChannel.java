package com.ibm.net.rdma.jverbs.cm;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Channel;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeConnections;
import java.io.IOException;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;

/** Reports what happens to its connection ids. It keeps them from the collector until destroyed. */
public final class EventChannel implements AutoCloseable {
  /** No transport carries more. */
  private static final int MOST_PRIVATE_DATA = 512;

  final Channel channel;

  /** By the number that events call them. Guarded by itself. */
  private final Map<Long, ConnectionId> ids = new HashMap<>();

  private EventChannel() throws VerbsException {
    Library.require();
    channel = new Channel(NativeConnections.createChannel());
  }

  /** Creates a channel. */
  public static EventChannel createEventChannel() throws IOException {
    return new EventChannel();
  }

  /** Waits for an event. Returns null on timeout or wake-up. */
  public ConnectionEvent getConnectionEvent(int timeout) throws IOException {
    return channel.await(timeout, this::take);
  }

  /** Locked, so that a request's new id is known before another thread takes an event for it. */
  private ConnectionEvent take(long handle) throws VerbsException {
    long[] report = new long[Abi.REPORT_FIELDS];
    byte[] data = new byte[MOST_PRIVATE_DATA];
    synchronized (ids) {
      for (String[] texts; (texts = NativeConnections.takeEvent(handle, report, data)) != null; ) {
        if (report[Abi.REPORT_REQUEST] != 0) {
          adopt(report[Abi.REPORT_REQUEST]);
        }
        ConnectionId id = ids.get(report[Abi.REPORT_ID]);
        if (id != null) {
          byte[] privateData = Arrays.copyOf(data, (int) report[Abi.REPORT_PRIVATE_LEN]);
          ConnectionId listener = ids.get(report[Abi.REPORT_LISTENER]);
          ConnectionEvent event =
              new ConnectionEvent(id, listener, report, privateData, texts[0], texts[1]);
          if (event.getEventType().endsConnection()) {
            id.allowCollection();
          }
          return event;
        }
      }
      return null;
    }
  }

  ConnectionId adopt(long handle) throws VerbsException {
    ConnectionId id = new ConnectionId(this, handle);
    synchronized (ids) {
      if (!isClosed()) {
        ids.put(id.name, id);
      }
    }
    return id;
  }

  void forget(ConnectionId id) {
    synchronized (ids) {
      ids.remove(id.name);
    }
  }

  /**
   * Marks an event of this channel as handled, once. It stays readable. Nothing waits for this
   * call, so a program that leaves it out loses nothing.
   */
  public void ackConnectionEvent(ConnectionEvent event) throws IOException {
    String verb = "acknowledge event";
    if (Checks.given("the event", event).getConnectionId().getEventChannel() != this) {
      throw Checks.foreign(verb, "the event came from another channel");
    }
    if (event.acknowledged.getAndSet(true)) {
      throw Checks.wrongState(verb, "the event is acknowledged already");
    }
  }

  /** Returns a descriptor that is readable while an event waits, or -1 after the close. */
  public int getFD() {
    return channel.descriptor();
  }

  /** Ends one wait that is under way, or else the next that would block. */
  public void wakeup() {
    channel.wakeup();
  }

  /** Tells whether the channel is closed. */
  public boolean isClosed() {
    return channel.handle().isClosed();
  }

  /** Does what {@link #close} does. */
  public void destroyEventChannel() throws IOException {
    close();
  }

  /** Ends every wait with an exception. The connections of its ids go on working. */
  @Override
  public void close() {
    channel.close();
    synchronized (ids) {
      ids.clear();
    }
  }
}
