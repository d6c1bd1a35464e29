package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.internal.Daemons;
import io.ferroverbs.internal.Log;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/** Takes a group's connection events, and hands each to whoever follows its id. */
final class ConnectionThread {
  private final EventChannel channel;
  private final Map<ConnectionId, Consumer<ConnectionEvent>> followers = new ConcurrentHashMap<>();

  ConnectionThread() throws IOException {
    channel = EventChannel.createEventChannel();
    Daemons.start("connections", this::run);
  }

  /** A null device has one chosen. */
  ConnectionId createId(VerbsContext device) throws IOException {
    return device == null
        ? ConnectionId.create(channel, PortSpace.RDMA_PS_TCP)
        : ConnectionId.create(channel, PortSpace.RDMA_PS_TCP, device);
  }

  /** A listener's follower gets the requests that come to it. */
  void follow(ConnectionId id, Consumer<ConnectionEvent> follower) {
    followers.put(id, follower);
  }

  void destroy(ConnectionId id) {
    followers.remove(id);
    id.close();
  }

  void close() {
    channel.close();
  }

  private void run() {
    while (!channel.isClosed()) {
      try {
        // Only a close stops this thread, whatever a hook did to it.
        Thread.interrupted();
        deliver(channel.getConnectionEvent(-1));
      } catch (Throwable failure) {
        if (!channel.isClosed()) {
          Log.LOGGER.log(Level.ERROR, "a connection event was not handled", failure);
        }
      }
    }
  }

  private void deliver(ConnectionEvent event) {
    if (event == null
        || event.getEventType() == ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_CHANGE) {
      return;
    }
    ConnectionId listener = event.getListenId();
    Consumer<ConnectionEvent> follower =
        followers.get(listener == null ? event.getConnectionId() : listener);
    if (follower != null) {
      follower.accept(event);
    } else if (event.getEventType() == ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST) {
      event.getConnectionId().close();
    }
  }
}
