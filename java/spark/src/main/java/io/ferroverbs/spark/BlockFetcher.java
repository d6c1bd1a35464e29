package io.ferroverbs.spark;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import io.ferroverbs.transfer.Claim;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.PeerEvent;
import io.ferroverbs.transfer.Worker;
import io.netty.buffer.ByteBufAllocator;
import java.io.IOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;

/**
 * Fetches blocks from other executors. One thread makes the connections, reads the chunks and calls
 * Spark's listeners. Whatever goes wrong on a connection ends it, and fails its fetches.
 */
final class BlockFetcher extends EventLoop {
  /** Below Spark's wait between retries, so that each retry may call again. */
  private static final Duration PAUSE = Duration.ofSeconds(2);

  private static final Duration MEMORY_OF_OUTAGE = Duration.ofMinutes(10);

  /** Chunks that are bound for a disk must not be read much faster than they are written. */
  private static final int MOST_AT_A_TIME = 4;

  private record Order(Contact contact, Fetch fetch) {}

  /**
   * A call that has failed. Until another succeeds, fetches fail at once and do not wait for it.
   */
  private record Outage(Throwable cause, long since) {}

  private interface Step {
    void run() throws IOException;
  }

  private final Terms terms;
  private final ByteBufAllocator allocator;
  private final Queue<Order> orders = new ConcurrentLinkedQueue<>();
  private final Map<Contact, Connection> byContact = new HashMap<>();
  private final Map<Peer, Connection> byPeer = new HashMap<>();
  private final Map<Contact, Outage> outages = new HashMap<>();
  private final Set<Connection> reading = new LinkedHashSet<>();
  private volatile Throwable ending;

  BlockFetcher(Terms terms, ProtectionDomain domain, ByteBufAllocator allocator)
      throws IOException {
    super(
        "fetcher",
        Worker.open(
            terms
                .options()
                .setProtectionDomain(domain)
                .setIntroduction(new byte[] {Wire.VERSION})));
    this.terms = terms;
    this.allocator = allocator;
    start();
  }

  /** Any thread may call this. It does not block. */
  void submit(Contact contact, Fetch fetch) {
    orders.add(new Order(contact, fetch));
    if (ending == null) {
      worker.wakeUp();
    } else {
      failOrders();
    }
  }

  private void failOrders() {
    for (Order order; (order = orders.poll()) != null; ) {
      order.fetch.fail(ending);
    }
  }

  @Override
  void turn() throws IOException {
    for (PeerEvent event; (event = worker.nextEvent(Duration.ZERO)) != null; ) {
      hear(event);
    }
    for (Order order; (order = orders.poll()) != null; ) {
      begin(order.contact, order.fetch);
    }
    for (int taken = 0; tryRead(); ) {
      if (++taken == MOST_AT_A_TIME) {
        worker.wakeUp();
        break;
      }
    }
    for (Connection connection : List.copyOf(reading)) {
      attempt(connection, connection::deliver);
    }
    reading.removeIf(connection -> !connection.isReading());
  }

  /** Starts to read the next message, and tells whether there was one. */
  private boolean tryRead() throws IOException {
    try (Claim message = worker.claim(Worker.ANY_TAG, Duration.ZERO)) {
      Connection connection = message == null ? null : byPeer.get(message.getPeer());
      if (connection != null) {
        reading.add(connection);
        attempt(connection, () -> connection.read(message, allocator));
      }
      return message != null;
    }
  }

  private void hear(PeerEvent event) {
    Peer peer = event.getPeer();
    Connection connection = byPeer.get(peer);
    if (connection == null) {
      // It was idle, and this side has closed it.
      peer.abort();
    } else if (event.getKind() == PeerEvent.Kind.CONNECTED) {
      outages.remove(connection.contact);
      attempt(connection, connection::noteMade);
    } else if (event.getKind() != PeerEvent.Kind.WRITABLE) {
      drop(connection, peer.getFailure());
    }
  }

  private void begin(Contact contact, Fetch fetch) {
    Outage outage = outages.get(contact);
    boolean mayCall = outage == null || System.nanoTime() - outage.since > PAUSE.toNanos();
    if (mayCall && !byContact.containsKey(contact)) {
      call(contact);
    }
    if (outages.containsKey(contact)) {
      fetch.fail(outages.get(contact).cause);
    } else {
      Connection connection = byContact.get(contact);
      attempt(connection, () -> connection.add(fetch));
    }
  }

  private void call(Contact contact) {
    try {
      Connection connection = new Connection(contact, worker.startConnect(contact.address()));
      byContact.put(contact, connection);
      byPeer.put(connection.peer, connection);
    } catch (IOException | IllegalArgumentException refusal) {
      outages.put(contact, new Outage(refusal, System.nanoTime()));
    }
  }

  private void attempt(Connection connection, Step step) {
    try {
      step.run();
    } catch (IOException | RuntimeException | OutOfMemoryError failure) {
      drop(connection, failure);
    }
  }

  private void drop(Connection connection, Throwable cause) {
    forget(connection);
    if (!connection.isMade()) {
      outages.put(connection.contact, new Outage(cause, System.nanoTime()));
    }
    connection.abort(cause);
  }

  private void forget(Connection connection) {
    byContact.remove(connection.contact);
    byPeer.remove(connection.peer);
    reading.remove(connection);
  }

  @Override
  void sweep(long now) {
    outages.values().removeIf(outage -> now - outage.since > MEMORY_OF_OUTAGE.toNanos());
    for (Connection connection : List.copyOf(byPeer.values())) {
      if (!terms.isOverdue(connection.lastActive(), now)) {
        continue;
      } else if (connection.isBusy()) {
        String silence = " has sent no block for " + terms.patience().toMillis() + " ms";
        drop(connection, new IOException(connection.contact.address() + silence));
      } else {
        forget(connection);
        connection.peer.startClose();
      }
    }
  }

  @Override
  void finish(Throwable cause) {
    ending = cause;
    byPeer.values().forEach(connection -> connection.abort(cause));
    failOrders();
  }
}
