package io.ferroverbs.examples;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static java.nio.charset.StandardCharsets.UTF_8;

import io.ferroverbs.examples.BlockStore.Block;
import io.ferroverbs.examples.BlockStore.Key;
import io.ferroverbs.transfer.Counters;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.PeerEvent;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Share;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.lang.System.Logger.Level;
import java.net.InetSocketAddress;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;

/**
 * Serves {@link Blocks} on one thread. It never waits for a client, and drops one that breaks the
 * protocol or does not take its replies.
 */
public final class BlockServer implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(BlockServer.class.getName());
  private static final Duration TICK = Duration.ofSeconds(1);

  /** How long a lease or a put may hold a block, and so how long a stop waits for the last. */
  private static final Duration TERM = Duration.ofSeconds(10);

  private static final int MOST_LEASES_EACH = 16;

  private record Lease(Share share, Block block, long expiry) {}

  private record Put(Request request, Peer client, long expiry) {}

  private final Worker worker;
  private final InetSocketAddress address;
  private final BlockStore store;

  /** A request that is too long for this fails its receive, and so takes no more memory. */
  private final byte[] inbox = new byte[Blocks.HEADER + Blocks.LONGEST];

  private final Request request;

  /** By client, and by the number of its call. */
  private final Map<Peer, Map<Long, Lease>> leases = new HashMap<>();

  private final List<Put> puts = new ArrayList<>();
  private long nextSweep = System.nanoTime();
  private volatile boolean isStopping;

  /** Listens for clients that have the secret, and that introduce themselves as a tenant. */
  public BlockServer(InetSocketAddress wanted, byte[] secret, Set<String> tenants, int slots)
      throws IOException {
    worker =
        Worker.open(
            new WorkerOptions()
                .setSecret(secret)
                .setAdmission(
                    (from, name) ->
                        tenants.contains(new String(name, UTF_8))
                            ? Optional.empty()
                            : Optional.of("no such tenant"))
                .setMaxQueuedRequests(Blocks.MOST_OPEN_CALLS));
    try {
      // The address chooses the device, so this comes before any memory.
      address = worker.listen(wanted);
      request = worker.newRequest().setMemory(inbox).receive(worker, Worker.ANY_TAG);
      store = new BlockStore(worker.allocatePrivate((long) slots * Blocks.LONGEST));
    } catch (IOException | RuntimeException failure) {
      worker.close();
      throw failure;
    }
  }

  /** Returns where it listens. */
  public InetSocketAddress getAddress() {
    return address;
  }

  /** Returns its figures. Any thread may ask. */
  public Counters getCounters() throws IOException {
    return worker.getCounters();
  }

  /** Serves until {@link #stop}, and then until its clients have what they were promised. */
  public void run() throws IOException {
    while (!isStopping) {
      turn();
    }
    worker.stopListening();
    long deadline = System.nanoTime() + TERM.toNanos();
    while (isBusy() && System.nanoTime() - deadline < 0) {
      turn();
    }
  }

  /** Has {@link #run} return soon. Any thread may ask, such as a shutdown hook. */
  public void stop() {
    isStopping = true;
    worker.wakeUp();
  }

  private boolean isBusy() throws IOException {
    return !leases.isEmpty() || worker.getCounters().getQueuedRequests() > 0;
  }

  /** Takes all that there is, so that the next wait misses nothing. */
  private void turn() throws IOException {
    worker.awaitProgress(TICK);
    for (; request.isDone(); request.receive(worker, Worker.ANY_TAG)) {
      Peer client = request.getPeer();
      if (client == null) {
        // The worker itself has failed.
        throw request.getFailure();
      }
      try {
        request.await();
        answer(client, request.getTag(), ByteBuffer.wrap(inbox, 0, (int) request.getLength()));
      } catch (IOException | IllegalArgumentException | BufferUnderflowException failure) {
        // A full queue is among these. The client's event gives back what it held.
        LOG.log(Level.WARNING, "dropping {0}: {1}", client, failure);
        client.abort();
      }
    }
    for (Notice notice; (notice = worker.probe(Duration.ZERO)) != null; ) {
      if (notice.getKind() == Notice.Kind.LOCAL_PUT) {
        store.release((int) notice.getId());
      } else if (notice.getIdLength() == Long.BYTES) {
        endLease(notice.getPeer(), notice.getId());
      }
    }
    for (PeerEvent event; (event = worker.nextEvent(Duration.ZERO)) != null; ) {
      if (event.getKind() == PeerEvent.Kind.CLOSED || event.getKind() == PeerEvent.Kind.LOST) {
        forget(event);
      }
    }
    sweep();
  }

  private void answer(Peer client, long kind, ByteBuffer body) throws IOException {
    long call = body.getLong();
    Key key = new Key(new String(client.getIntroduction(), UTF_8), body.getLong());
    Block block = isStopping ? null : store.find(key);
    int status = isStopping ? Blocks.STOPPING : block == null ? Blocks.ABSENT : block.length();
    if (kind == Blocks.SET) {
      reply(client, call, isStopping ? status : store.set(key, body) ? 0 : Blocks.FULL);
    } else if (kind == Blocks.DELETE) {
      if (block != null) {
        store.delete(key);
      }
      reply(client, call, status);
    } else if (kind == Blocks.GET) {
      byte[] where = new byte[RemoteRegion.BYTES];
      body.get(where);
      put(client, call, status, block, RemoteRegion.fromBytes(where));
    } else if (kind != Blocks.LEASE) {
      throw new IllegalArgumentException("no request has the tag " + kind);
    } else if (block == null) {
      reply(client, call, status);
    } else {
      lease(client, call, block);
    }
  }

  private void reply(Peer client, long call, int status) throws IOException {
    worker.newRequest().setMemory(bytesOf(status)).send(client, call);
  }

  private static ByteBuffer bytesOf(int status) {
    return ByteBuffer.allocate(Integer.BYTES).putInt(0, status);
  }

  /** The local id comes however the put ends, and gives the block's slot back. */
  private void put(Peer client, long call, int status, Block block, RemoteRegion where)
      throws IOException {
    byte[] id =
        ByteBuffer.allocate(Long.BYTES + Integer.BYTES).putLong(call).putInt(status).array();
    Request put = worker.newRequest().setRemoteId(id);
    if (block == null) {
      put.put(client);
    } else {
      put.setMemory(store.memory, block.offset(), block.length()).setRemote(where);
      put.setLocalId(block.slot()).put(client);
      store.hold(block);
      puts.add(new Put(put, client, System.nanoTime() + TERM.toNanos()));
    }
  }

  private void lease(Peer client, long call, Block block) throws IOException {
    Map<Long, Lease> own = leases.getOrDefault(client, Map.of());
    if (own.size() == MOST_LEASES_EACH || own.containsKey(call)) {
      reply(client, call, Blocks.FULL);
      return;
    }
    Share share =
        worker.share(store.memory, block.offset(), block.length(), IBV_ACCESS_REMOTE_READ);
    store.hold(block);
    Lease lease = new Lease(share, block, System.nanoTime() + TERM.toNanos());
    leases.computeIfAbsent(client, absent -> new HashMap<>()).put(call, lease);
    ByteBuffer remote = ByteBuffer.wrap(share.getRemote().toBytes());
    worker.newRequest().setMemory(bytesOf(block.length()), remote).send(client, call);
  }

  /** The share is revoked first, as its slot may then hold another block. */
  private void endLease(Peer client, long call) throws IOException {
    Map<Long, Lease> own = leases.get(client);
    Lease lease = own == null ? null : own.remove(call);
    if (lease != null) {
      leases.remove(client, Map.of());
      lease.share.close();
      store.release(lease.block.slot());
    }
  }

  /** Takes back the blocks that clients have held for too long. */
  private void sweep() throws IOException {
    long now = System.nanoTime();
    if (now - nextSweep < 0) {
      return;
    }
    nextSweep = now + TICK.toNanos();
    puts.removeIf(put -> put.request.isDone());
    puts.stream().filter(put -> now - put.expiry > 0).forEach(put -> put.client.abort());
    for (Peer client : List.copyOf(leases.keySet())) {
      for (Map.Entry<Long, Lease> lease : Map.copyOf(leases.get(client)).entrySet()) {
        if (now - lease.getValue().expiry > 0) {
          endLease(client, lease.getKey());
        }
      }
    }
  }

  private void forget(PeerEvent event) throws IOException {
    Peer client = event.getPeer();
    LOG.log(Level.DEBUG, "{0}, after {1}", event, client.getCounters());
    // This drops the requests that it has left, and the worker's close then reports no lost reply.
    client.abort();
    for (long call : List.copyOf(leases.getOrDefault(client, Map.of()).keySet())) {
      endLease(client, call);
    }
  }

  /** Closes the connections in good order, and frees the blocks. */
  @Override
  public void close() throws IOException {
    try (store.memory) {
      worker.close();
    }
  }
}
