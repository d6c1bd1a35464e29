package io.ferroverbs.examples;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.endpoints.RdmaEndpoint;
import com.ibm.net.rdma.jverbs.endpoints.RdmaPassiveEndpointGroup;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import com.ibm.net.rdma.jverbs.verbs.WorkRequest;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.security.MessageDigest;
import java.security.NoSuchAlgorithmException;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;

/** Either end of the demo: three buffers, a few prepared calls, and a polling loop. */
final class DemoEndpoint extends RdmaEndpoint {
  private static final int CHUNK = 1 << 20;

  private static final int SPINS_PER_GLANCE = 10_000;
  private static final long PATIENCE = TimeUnit.SECONDS.toNanos(60);

  /** Each end learns where the other's board is from the handshake's private data. */
  static final class Group extends RdmaPassiveEndpointGroup<DemoEndpoint> {
    Group() throws IOException {
      this(new AtomicReference<>());
    }

    private Group(AtomicReference<Group> self) throws IOException {
      super(id -> new DemoEndpoint(self.get(), id));
      self.set(this);
    }

    @Override
    protected ConnectionParameter getConnectionParameter(DemoEndpoint endpoint) {
      MemoryRegion board = endpoint.boardRegion;
      ConnectionParameter parameter = new ConnectionParameter();
      parameter.setPrivateData(
          ByteBuffer.allocate(12).putLong(board.getAddress()).putInt(board.getRemoteKey()).array());
      return parameter;
    }
  }

  /** What is sent or written. */
  ByteBuffer outbox;

  /** Where messages land. */
  ByteBuffer inbox;

  /** Where the peer's writes land, and this end's reads. */
  ByteBuffer board;

  private final WorkCompletion[] completion = {new WorkCompletion()};
  private MemoryRegion boardRegion;
  private PollCQMethod poll;
  private PostReceiveMethod receive;
  private PostSendMethod fromOutbox;
  private PostSendMethod intoBoard;
  private int unfinished;
  private int messages;
  private int messageLength;

  DemoEndpoint(Group group, ConnectionId id) throws IOException {
    super(group, id);
  }

  static MessageDigest newDigest() {
    try {
      return MessageDigest.getInstance("SHA-256");
    } catch (NoSuchAlgorithmException impossible) {
      throw new AssertionError("every JVM has SHA-256", impossible);
    }
  }

  @Override
  protected void init() throws IOException {
    ProtectionDomain domain = getProtectionDomain();
    MemoryRegion out = domain.allocateMemoryRegion(CHUNK, IBV_ACCESS_LOCAL_WRITE);
    MemoryRegion in = domain.allocateMemoryRegion(CHUNK, IBV_ACCESS_LOCAL_WRITE);
    boardRegion =
        domain.allocateMemoryRegion(
            CHUNK, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
    outbox = out.getBuffer();
    inbox = in.getBuffer();
    board = boardRegion.getBuffer();
    poll = getCompletionQueue().pollCQ(completion, 1);
    fromOutbox =
        preparePostSend(List.of(over(out, new SendWorkRequest())))
            .setSendFlags(0, IBV_SEND_SIGNALED);
    intoBoard =
        preparePostSend(List.of(over(boardRegion, new SendWorkRequest())))
            .setSendFlags(0, IBV_SEND_SIGNALED)
            .setOpcode(0, IBV_WR_RDMA_READ);
    // The ends take turns, except that the first chunk follows the message that ends the pings.
    receive =
        preparePostReceive(List.of(over(in, new ReceiveWorkRequest())))
            .executeOrThrow()
            .executeOrThrow();
  }

  private static <R extends WorkRequest> R over(MemoryRegion region, R request) {
    request
        .getSgeList()
        .add(new ScatterGatherElement(region.getAddress(), CHUNK, region.getLocalKey()));
    return request;
  }

  @Override
  protected void onConnected() {
    ByteBuffer peer = ByteBuffer.wrap(getPeerPrivateData());
    long address = peer.getLong();
    int key = peer.getInt();
    fromOutbox.setRemoteAddress(0, address).setRemoteKey(0, key);
    intoBoard.setRemoteAddress(0, address).setRemoteKey(0, key);
  }

  void send(int length) throws IOException {
    post(fromOutbox.setOpcode(0, IBV_WR_SEND), length);
  }

  /** Returns once the bytes have arrived. On iWARP, only a read behind them proves that. */
  void transfer(SendWorkRequest.Opcode opcode, int length) throws IOException {
    if (opcode == IBV_WR_RDMA_READ) {
      post(intoBoard, length);
    } else {
      post(fromOutbox.setOpcode(0, opcode), length);
      post(intoBoard, 1);
    }
    while (unfinished > 0) {
      takeCompletion();
    }
  }

  private void post(PostSendMethod call, int length) throws IOException {
    call.setLength(0, 0, length).executeOrThrow();
    unfinished++;
  }

  /** Returns the length of the next message. */
  int awaitMessage() throws IOException {
    while (messages == 0) {
      takeCompletion();
    }
    messages--;
    return messageLength;
  }

  void awaitDisconnect() {
    for (long start = System.nanoTime(); isConnected() && System.nanoTime() - start < PATIENCE; ) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(10));
    }
  }

  private void takeCompletion() throws IOException {
    long start = 0;
    for (int spins = 0; poll.executeOrThrow().getPolls() == 0; spins++) {
      // Reading the clock on every spin would show in the latency.
      if (spins == SPINS_PER_GLANCE) {
        start = start == 0 ? System.nanoTime() : start;
        spins = 0;
        if (System.nanoTime() - start > PATIENCE) {
          throw new IOException("the peer has gone silent");
        }
      }
    }
    completion[0].check();
    if (completion[0].getOpcode() == IBV_WC_RECV) {
      messageLength = completion[0].getByteLength();
      messages++;
      receive.executeOrThrow();
    } else {
      unfinished--;
    }
  }
}
