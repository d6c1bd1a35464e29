package io.ferroverbs.cli;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.endpoints.RdmaEndpoint;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.EOFException;
import java.io.IOException;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;

/** One end of a connection, which one thread drives by polling. It counts its completions. */
abstract class Connection extends RdmaEndpoint {
  private static final int POLL_BATCH = 32;
  private static final int POLLS_BETWEEN_CHECKS = 1024;

  /** How long a wait may go without a completion. */
  Duration patience;

  private final List<MemoryRegion> regions = new CopyOnWriteArrayList<>();
  private final WorkCompletion[] polled =
      Stream.generate(WorkCompletion::new).limit(POLL_BATCH).toArray(WorkCompletion[]::new);
  private PollCQMethod poll;
  private long posted;
  private long completed;
  private long received;
  private int lastLength = -1;
  private int lastImmediate;
  private boolean flushed;

  /** Memory of the peer. */
  record Remote(long address, int key) {}

  Connection(Connections<?> group, ConnectionId id) throws IOException {
    super(group, id);
    patience = group.timeout;
  }

  /** Allocates and posts the first receives, and returns the private data for the peer. */
  abstract byte[] prepare() throws IOException;

  @Override
  protected final void init() throws IOException {
    poll = getCompletionQueue().pollCQ(polled, POLL_BATCH);
  }

  final String peer() {
    return Address.format(getConnectionId().getDestinationAddress());
  }

  final String device() {
    return getConnectionId().getVerbsContext().getDeviceName();
  }

  /** Allocates memory that the peer may read and write, until the close. */
  final MemoryRegion allocate(int length) throws IOException {
    return allocate(length, 0);
  }

  final MemoryRegion allocate(int length, int moreAccess) throws IOException {
    int access =
        moreAccess | IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;
    MemoryRegion region = getProtectionDomain().allocateMemoryRegion(length, access);
    regions.add(region);
    return region;
  }

  final PostReceiveMethod prepareReceives(int count, MemoryRegion region) throws IOException {
    ReceiveWorkRequest request = new ReceiveWorkRequest();
    request.getSgeList().add(element(region, region.getLength()));
    return preparePostReceive(Collections.nCopies(count, request));
  }

  /** Prepares a list of equal requests, of which the last is signalled. A send has no target. */
  final PostSendMethod prepareList(
      int count, SendWorkRequest.Opcode opcode, MemoryRegion region, int length, Remote target)
      throws IOException {
    SendWorkRequest request = new SendWorkRequest();
    request.setOpcode(opcode);
    if (length > 0) {
      request.getSgeList().add(element(region, length));
      if (opcode != SendWorkRequest.Opcode.IBV_WR_RDMA_READ
          && opcode != SendWorkRequest.Opcode.IBV_WR_ATOMIC_FETCH_AND_ADD
          && length <= getQueuePair().getCap().getMaxInlineData()) {
        request.setSendFlags(SendWorkRequest.IBV_SEND_INLINE);
      }
    }
    if (target != null) {
      request.getRdma().setRemoteAddress(target.address());
      request.getRdma().setRemoteKey(target.key());
    }
    return preparePostSend(Collections.nCopies(count, request))
        .setSendFlags(count - 1, request.getSendFlags() | SendWorkRequest.IBV_SEND_SIGNALED);
  }

  private static ScatterGatherElement element(MemoryRegion region, int length) {
    return new ScatterGatherElement(region.getAddress(), length, region.getLocalKey());
  }

  /** Posts a list, once no more than one other is unfinished. */
  final void post(PostSendMethod list) throws IOException {
    if (posted - completed > 1) {
      await(() -> posted - completed <= 1);
    }
    list.executeOrThrow();
    posted++;
  }

  /** Posts a list, and waits for it and for all before it. */
  final void complete(PostSendMethod list) throws IOException {
    post(list);
    await(() -> completed == posted);
  }

  final long received() {
    return received;
  }

  /** Returns the length of the latest message, or -1 before the first. */
  final int lastLength() {
    return lastLength;
  }

  /** Returns the latest message's immediate data, or 0 if it had none. */
  final int lastImmediate() {
    return lastImmediate;
  }

  /**
   * Polls until the condition holds.
   *
   * @throws EOFException if the connection ends first
   */
  final void await(BooleanSupplier condition) throws IOException {
    long quietSince = 0;
    for (long idle = 0; !condition.getAsBoolean(); ) {
      if (takeCompletions()) {
        idle = 0;
      } else if (++idle % POLLS_BETWEEN_CHECKS == 0) {
        quietSince = idle == POLLS_BETWEEN_CHECKS ? System.nanoTime() : quietSince;
        // What came before the end still counts, so the queue is polled after the end is known.
        if ((flushed || !isConnected()) && !takeCompletions() && !condition.getAsBoolean()) {
          throw new EOFException(peer() + " has ended the connection");
        }
        if (System.nanoTime() - quietSince > patience.toNanos()) {
          throw new IOException(peer() + " has been silent for " + patience.toMillis() + " ms");
        }
      }
    }
  }

  /** Waits for the peer to disconnect. */
  final void awaitEnd() throws IOException {
    await(() -> flushed || !isConnected());
  }

  /** Waits for a flush, which may come after the end of the connection is known. */
  final void awaitFlush() throws IOException {
    for (long start = System.nanoTime(); !flushed; takeCompletions()) {
      if (System.nanoTime() - start > patience.toNanos()) {
        throw new IOException("no request was flushed within " + patience.toMillis() + " ms");
      }
    }
  }

  private boolean takeCompletions() throws IOException {
    int count = poll.executeOrThrow().getPolls();
    for (int index = 0; index < count; index++) {
      WorkCompletion completion = polled[index];
      if (completion.getStatus() == WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR) {
        flushed = true;
        continue;
      }
      completion.check();
      if (completion.getOpcode() == WorkCompletion.Opcode.IBV_WC_RECV
          || completion.getOpcode() == WorkCompletion.Opcode.IBV_WC_RECV_RDMA_WITH_IMM) {
        received++;
        lastLength = completion.getByteLength();
        lastImmediate = completion.hasImmediateData() ? completion.getImmediateData() : 0;
      } else {
        completed++;
      }
    }
    return count > 0;
  }

  @Override
  public final void close() throws IOException {
    super.close();
    regions.forEach(MemoryRegion::close);
  }
}
