package io.ferroverbs.spark;

import io.ferroverbs.spark.Slots.Slot;
import io.ferroverbs.transfer.Peer;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Decides whose chunk is packed next. Clients take turns, and so do the replies of each. None has
 * more than a few slots, so one that pauses does not hold up the rest.
 */
final class Turns {
  private static final int MOST_SLOTS_EACH = 4;

  /**
   * Many may pause at once, as when their host is cut off, and then have all slots between them.
   */
  private static final Duration PATIENCE_WHEN_FULL = Duration.ofSeconds(5);

  /** A peer with replies or slots. */
  private static final class Client {
    final Peer peer;
    final Deque<Reply> waiting = new ArrayDeque<>();
    int slots;
    long lastHeard;

    Client(Peer peer) {
      this.peer = peer;
    }
  }

  /**
   * The right to send one chunk of a reply.
   *
   * @param slot null if there is no memory, and {@code refusal} then says why
   */
  record Turn(Peer peer, Reply reply, Slot slot, IOException refusal) {}

  private final Slots slots;
  private final Metrics metrics;
  private final Map<Peer, Client> clients = new HashMap<>();
  private final Set<Client> ready = new LinkedHashSet<>();
  private boolean isClosed;

  Turns(Slots slots, Metrics metrics) {
    this.slots = slots;
    this.metrics = metrics;
  }

  /** Adds a new reply, and tells whether its client keeps to the limit of requests. */
  synchronized boolean add(Peer peer, Reply reply) {
    Client client = clients.computeIfAbsent(peer, Client::new);
    client.waiting.add(reply);
    review(client);
    notify();
    return client.waiting.size() <= Wire.MOST_REQUESTS;
  }

  /** Waits for a turn. Returns null once it is closed. */
  synchronized Turn next() throws InterruptedException {
    for (boolean hasWaited = false; !isClosed; wait()) {
      if (!ready.isEmpty()) {
        try {
          Slot slot = slots.take();
          if (slot != null) {
            return grant(slot, null);
          }
        } catch (IOException refusal) {
          return grant(null, refusal);
        }
        metrics.memoryWaits.inc(hasWaited ? 0 : 1);
        hasWaited = true;
      }
    }
    return null;
  }

  private Turn grant(Slot slot, IOException refusal) {
    Client client = ready.iterator().next();
    ready.remove(client);
    if (client.slots++ == 0) {
      client.lastHeard = System.nanoTime();
    }
    Turn turn = new Turn(client.peer, client.waiting.poll(), slot, refusal);
    review(client);
    if (!ready.isEmpty()) {
      notify();
    }
    return turn;
  }

  /** The reply has more chunks. This wakes nobody, since the caller asks for the next turn. */
  synchronized void resume(Turn turn) {
    Client client = clients.computeIfAbsent(turn.peer, Client::new);
    client.waiting.add(turn.reply);
    review(client);
  }

  /** The turn's chunk has been read, or never will be. */
  synchronized void end(Turn turn) {
    if (turn.slot != null) {
      slots.giveBack(turn.slot);
    }
    Client client = clients.get(turn.peer);
    client.slots--;
    client.lastHeard = System.nanoTime();
    review(client);
    if (isClosed) {
      slots.clear();
    } else if (!ready.isEmpty()) {
      notify();
    }
  }

  private void review(Client client) {
    if (!client.waiting.isEmpty() && client.slots < MOST_SLOTS_EACH) {
      ready.add(client);
    } else if (client.waiting.isEmpty() && client.slots == 0) {
      clients.remove(client.peer);
    }
  }

  /** Frees idle memory, and returns the peers that have held slots for too long. */
  synchronized List<Peer> sweep(Terms terms, long now) {
    boolean areWanted = !ready.isEmpty() && slots.areAllLent();
    slots.trim(now);
    return clients.values().stream()
        .filter(client -> client.slots > 0)
        .filter(
            client ->
                terms.isOverdue(client.lastHeard, now)
                    || areWanted && now - client.lastHeard > PATIENCE_WHEN_FULL.toNanos())
        .map(client -> client.peer)
        .toList();
  }

  synchronized void close() {
    isClosed = true;
    slots.clear();
    notifyAll();
  }
}
