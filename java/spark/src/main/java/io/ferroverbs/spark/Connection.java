package io.ferroverbs.spark;

import static java.nio.charset.StandardCharsets.UTF_8;

import io.ferroverbs.transfer.Claim;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Request;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;

/** The fetches from one server. Only the fetcher's thread uses it. */
final class Connection {
  /** A message that is being read. A short one can be done before a long one that came earlier. */
  private record Arrival(Request receive, long tag, ByteBuf bytes) {}

  final Contact contact;
  final Peer peer;

  private final Deque<Fetch> unsent = new ArrayDeque<>();
  private final Map<Long, Fetch> open = new HashMap<>();
  private final Deque<Arrival> arrivals = new ArrayDeque<>();
  private boolean isMade;
  private long latestTag;
  private long lastActive = System.nanoTime();

  Connection(Contact contact, Peer peer) {
    this.contact = contact;
    this.peer = peer;
  }

  boolean isMade() {
    return isMade;
  }

  boolean isBusy() {
    return !unsent.isEmpty() || !open.isEmpty();
  }

  boolean isReading() {
    return !arrivals.isEmpty();
  }

  long lastActive() {
    return lastActive;
  }

  void noteMade() throws IOException {
    isMade = true;
    sendRequests();
  }

  void add(Fetch fetch) throws IOException {
    lastActive = isBusy() ? lastActive : System.nanoTime();
    unsent.add(fetch);
    sendRequests();
  }

  private void sendRequests() throws IOException {
    while (isMade && !unsent.isEmpty() && open.size() < Wire.MOST_REQUESTS) {
      // Whatever is thrown here, an abort still finds the fetch.
      Fetch fetch = unsent.peek();
      ByteBuffer request = fetch.request(contact.token());
      if (request != null) {
        open.put(++latestTag, fetch);
        peer.getWorker().newRequest().setMemory(request).send(peer, latestTag);
      }
      unsent.poll();
    }
  }

  /** Starts to read a message into memory of its own length. */
  void read(Claim message, ByteBufAllocator allocator) throws IOException {
    if (message.getLength() > Wire.CHUNK) {
      throw new IOException(message + " is longer than a chunk");
    }
    int length = (int) message.getLength();
    Request receive = peer.getWorker().newRequest();
    ByteBuf bytes = allocator.buffer(length, length).writerIndex(length);
    arrivals.add(new Arrival(receive, message.getTag(), bytes));
    receive.setMemory(bytes.nioBuffer()).receive(message);
  }

  /** Hands on the messages that have been read, in their order. */
  void deliver() throws IOException {
    while (isReading() && arrivals.peek().receive.isDone()) {
      Arrival arrival = arrivals.poll();
      try {
        if (arrival.receive.getFailure() != null) {
          throw arrival.receive.getFailure();
        }
        deliver(arrival.tag, arrival.bytes);
      } finally {
        arrival.bytes.release();
      }
      lastActive = System.nanoTime();
    }
    sendRequests();
  }

  private void deliver(long tag, ByteBuf bytes) throws IOException {
    long number = tag < 0 ? Wire.flip(tag) : tag;
    Fetch fetch = open.get(number);
    if (fetch == null) {
      throw new IOException("the server has answered a request that is not open");
    } else if (tag < 0) {
      fetch.fail(new IOException(peer.getAddress() + " says: " + bytes.toString(UTF_8)));
    } else {
      fetch.take(bytes);
    }
    if (fetch.isOver()) {
      open.remove(number);
    }
  }

  /** Ends it at once, and fails its fetches. */
  void abort(Throwable cause) {
    // After this the device writes to no buffer.
    peer.abort();
    arrivals.forEach(arrival -> arrival.bytes.release());
    arrivals.clear();
    open.values().forEach(fetch -> fetch.fail(cause));
    unsent.forEach(fetch -> fetch.fail(cause));
  }
}
