package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.RequestNotifyCQMethod;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** One side's connections, on one completion queue. Each side can reach the other's board. */
final class Links {
  static final int DEPTH = 512;
  private static final int PATIENCE = 20_000;
  private static final int PAGE = 4096;

  /** How far into a page the direct buffers start. */
  private static final int OFFSET = Integer.parseInt(System.getenv().getOrDefault("OFFSET", "16"));

  final WorkCompletion[] polled = new WorkCompletion[64];
  final PollCQMethod poll;

  /** From the library's allocator. */
  final MemoryRegion board;

  private final Side side;
  private final EventChannel events = EventChannel.createEventChannel();
  private final ProtectionDomain domain = VerbsContext.openDefault().allocProtectionDomain();
  private final CompletionChannel channel;
  private final RequestNotifyCQMethod arm;
  private final CompletionQueue queue;
  private ByteBuffer theirBoard;

  Links(Side side) throws IOException {
    this(side, false);
  }

  Links(Side side, boolean sleeps) throws IOException {
    this.side = side;
    channel = sleeps ? domain.getContext().createCompletionChannel() : null;
    queue = domain.getContext().createCompletionQueue(channel, 1 << 16, 0);
    arm = sleeps ? queue.requestNotifyCQ(false).executeOrThrow() : null;
    Arrays.setAll(polled, index -> new WorkCompletion());
    poll = queue.pollCQ(polled, polled.length);
    int open = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    board = allocate(side.size(), open);
    if (side.isServer()) {
      ConnectionId listener = ConnectionId.create(events, PortSpace.RDMA_PS_TCP);
      listener.bindAddress(side.address());
      listener.listen(0);
      Side.listening();
    }
  }

  /** Connects, or accepts, one more. */
  QueuePair add() throws IOException {
    ConnectionId id;
    ConnectionEvent request = null;
    if (side.isServer()) {
      request = expect(RDMA_CM_EVENT_CONNECT_REQUEST);
      id = request.getConnectionId();
    } else {
      id = ConnectionId.create(events, PortSpace.RDMA_PS_TCP);
      id.resolveAddress(null, side.address(), PATIENCE);
      expect(RDMA_CM_EVENT_ADDR_RESOLVED);
      id.resolveRoute(PATIENCE);
      expect(RDMA_CM_EVENT_ROUTE_RESOLVED);
    }
    QueuePairLimit limit = new QueuePairLimit();
    limit.setMaxSendWorkRequest(DEPTH);
    limit.setMaxReceiveWorkRequest(DEPTH);
    QueuePair queuePair =
        id.createQueuePair(
            domain, new QueuePairInitAttribute(limit, QueuePair.Type.IBV_QPT_RC, queue, queue));
    ConnectionParameter parameter = new ConnectionParameter();
    parameter.setPrivateData(
        ByteBuffer.allocate(12).putLong(board.getAddress()).putInt(board.getRemoteKey()).array());
    if (side.isServer()) {
      id.accept(parameter);
    } else {
      id.connect(parameter);
    }
    ConnectionEvent established = expect(RDMA_CM_EVENT_ESTABLISHED);
    theirBoard = ByteBuffer.wrap((side.isServer() ? request : established).getPrivateData());
    return queuePair;
  }

  private ConnectionEvent expect(ConnectionEvent.EventType type) throws IOException {
    ConnectionEvent event = events.getConnectionEvent(PATIENCE);
    Side.require(event != null, "no " + type);
    events.ackConnectionEvent(event);
    return event.require(type);
  }

  MemoryRegion allocate(int length, int access) throws IOException {
    return domain.allocateMemoryRegion(length, access);
  }

  /** Registers a direct buffer that the library knows nothing of. */
  MemoryRegion register(int length) throws IOException {
    ByteBuffer buffer =
        ByteBuffer.allocateDirect(length + 3 * PAGE).alignedSlice(PAGE).slice(OFFSET, length);
    return domain
        .registerMemoryRegion(buffer, IBV_ACCESS_LOCAL_WRITE)
        .executeOrThrow()
        .getMemoryRegion();
  }

  static ByteBuffer view(MemoryRegion region) throws IOException {
    return region.getBuffer().order(ByteOrder.nativeOrder());
  }

  /** An unsignalled request for one slot of a region. Reads and writes go to the peer's board. */
  SendWorkRequest request(SendWorkRequest.Opcode opcode, MemoryRegion region, int slot) {
    SendWorkRequest request = new SendWorkRequest();
    request.setOpcode(opcode);
    request.getSgeList().add(element(region, slot));
    request.getRdma().setRemoteAddress(theirBoard.getLong(0));
    request.getRdma().setRemoteKey(theirBoard.getInt(8));
    return request;
  }

  ReceiveWorkRequest receive(long id, MemoryRegion region, int slot) {
    ReceiveWorkRequest request = new ReceiveWorkRequest();
    request.setWorkRequestId(id);
    request.getSgeList().add(element(region, slot));
    return request;
  }

  private ScatterGatherElement element(MemoryRegion region, int slot) {
    long address = region.getAddress() + (long) slot * side.size();
    return new ScatterGatherElement(address, side.size(), region.getLocalKey());
  }

  /**
   * Polls once, checks each completion, and returns how many there are. With a channel, sleeps if
   * none.
   */
  int take() throws IOException {
    int count = poll.executeOrThrow().getPolls();
    for (int index = 0; index < count; index++) {
      polled[index].check();
    }
    if (count == 0 && channel != null) {
      Side.require(channel.getCQEvent(-1), "no notification");
      arm.executeOrThrow();
    }
    return count;
  }
}
