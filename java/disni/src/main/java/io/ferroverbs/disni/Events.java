package io.ferroverbs.disni;

import com.ibm.disni.RdmaCmProcessor;
import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.disni.verbs.RdmaEventChannel;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import java.io.IOException;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * An event channel.
 *
 * <p>DiSNI's endpoints overlook every failure event, and wait for ever. So on the channel of an
 * endpoint group a failure is followed by {@code DISCONNECTED}, which they heed, and a client's
 * steps throw their failures: see {@link Id#advance}.
 */
final class Events extends RdmaEventChannel {
  final boolean isOfGroup = isCalledByGroup();
  private final EventChannel channel;
  private final Map<ConnectionId, Id> ids = new ConcurrentHashMap<>();

  /** The thread that last asked for an event. A group has only one. */
  private volatile Thread reader;

  /** The group's ids whose {@code DISCONNECTED} comes next. */
  private final Queue<Id> failed = new ConcurrentLinkedQueue<>();

  Events(EventChannel channel) throws IOException {
    super(channel.getFD());
    this.channel = channel;
  }

  /** A group makes its channel by the same call as any program, so only the stack tells. */
  private static boolean isCalledByGroup() {
    String processor = RdmaCmProcessor.class.getName();
    return StackWalker.getInstance()
        .walk(frames -> frames.anyMatch(frame -> frame.getClassName().equals(processor)));
  }

  /** Tells whether a group's thread takes the events, and so this one can wait for them. */
  boolean isReadByGroup() {
    return isOfGroup && reader != Thread.currentThread();
  }

  void announceDisconnect(Id id) {
    failed.add(id);
    channel.wakeup();
  }

  Id newId() throws IOException {
    return adopt(ConnectionId.create(channel, PortSpace.RDMA_PS_TCP), false);
  }

  private Id adopt(ConnectionId ours, boolean isRequest) throws IOException {
    Id id = new Id(this, ours, isRequest);
    ids.put(ours, id);
    return id;
  }

  void forget(Id id) {
    ids.remove(id.id);
  }

  /** Returns null if no event comes in time. */
  RdmaCmEvent next(int timeout) throws IOException {
    reader = Thread.currentThread();
    Id id = failed.poll();
    if (id != null) {
      return new RdmaCmEvent(RdmaCmEvent.EventType.RDMA_CM_EVENT_DISCONNECTED.ordinal(), null, id);
    }
    return Waits.despiteInterrupts(() -> take(timeout), null);
  }

  private RdmaCmEvent take(int timeout) throws IOException {
    for (ConnectionEvent event; (event = channel.getConnectionEvent(timeout)) != null; ) {
      RdmaCmEvent translated = translate(event);
      if (translated != null) {
        return translated;
      }
    }
    return null;
  }

  /** Returns null if another thread has destroyed the id meanwhile. */
  private RdmaCmEvent translate(ConnectionEvent event) throws IOException {
    ConnectionId ours = event.getConnectionId();
    if (event.getEventType() == ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST) {
      Id listener = event.getListenId() == null ? null : ids.get(event.getListenId());
      if (listener == null) {
        ours.close();
        return null;
      }
      return adopt(ours, true).report(event, listener);
    }
    Id id = ids.get(ours);
    if (id != null && isFailure(event)) {
      id.fail(event.toString());
    }
    return id == null ? null : id.report(event, null);
  }

  private static boolean isFailure(ConnectionEvent event) {
    return switch (event.getEventType()) {
      case RDMA_CM_EVENT_ADDR_ERROR,
          RDMA_CM_EVENT_ROUTE_ERROR,
          RDMA_CM_EVENT_CONNECT_ERROR,
          RDMA_CM_EVENT_UNREACHABLE,
          RDMA_CM_EVENT_REJECTED,
          RDMA_CM_EVENT_DEVICE_REMOVAL ->
          true;
      default -> false;
    };
  }

  @Override
  public void close() {
    super.close();
    channel.close();
    ids.clear();
  }
}
