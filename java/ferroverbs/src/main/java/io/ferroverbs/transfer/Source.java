package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastTransfers;
import io.ferroverbs.internal.NativeRequests;
import io.ferroverbs.internal.NativeServing;
import java.io.IOException;
import java.lang.ref.Reference;
import java.time.Duration;

/**
 * Where messages and ids come from: one {@link Peer}, or through a {@link Worker} any of its peers.
 *
 * <p>A wait on a peer fails once that peer has gone and nothing of it is left to take.
 */
public abstract sealed class Source permits Worker, Peer {
  /** As the tag of a receive, it fits every message. No message can have it. */
  public static final long ANY_TAG = -1;

  Source() {}

  abstract Driver driver();

  /** Zero is any peer. */
  abstract long peerHandle();

  /** Zero is any peer. */
  abstract long key();

  /**
   * Waits for the oldest message with this tag, and receives it whatever its length. After an
   * interrupt the message is there for the next receive.
   *
   * <p>One that is too long for the heap fails the receive, and stays to be claimed. Later receives
   * on the worker pass it by.
   */
  public Message receive(long tag) throws IOException {
    return receiveWithin(tag, Waits.FOREVER);
  }

  /**
   * As {@link #receive(long)}, or gives null if none has come whole in time. One that had begun to
   * cross is there for the next receive.
   */
  public Message receive(long tag, Duration timeout) throws IOException {
    return receiveWithin(tag, Waits.nanos(timeout));
  }

  private Message receiveWithin(long tag, long nanos) throws IOException {
    Lifecycle found = new Lifecycle(driver(), null);
    if (!found.call(Order.NONE, Abi.JOB_RECEIVE_WHOLE, this, tag, nanos)) {
      return null;
    }
    byte[] bytes = Envelope.newArray(found.length);
    if (bytes == null) {
      driver().handle.run(worker -> NativeRequests.restore(worker, found.claim));
    }
    driver().take(found.claim, bytes);
    return new Message(found.peer, found.tag, bytes);
  }

  /** Looks at the message that a receive would take, or gives null if none comes in time. */
  public Envelope peek(long tag, Duration timeout) throws IOException {
    Lifecycle found = new Lifecycle(driver(), null);
    return found.call(Order.NONE, Abi.JOB_PEEK, this, tag, Waits.nanos(timeout))
        ? new Envelope(found.peer, found.tag, found.length)
        : null;
  }

  /** As {@link #peek}, and keeps the message from every other receive. */
  public Claim claim(long tag, Duration timeout) throws IOException {
    Lifecycle found = new Lifecycle(driver(), null);
    return found.call(Order.NONE, Abi.JOB_CLAIM, this, tag, Waits.nanos(timeout))
        ? new Claim(found)
        : null;
  }

  /**
   * Drops the messages with this tag, now and as they come, and releases their senders.
   *
   * <p>That holds until a new receive names the tag, or for the worker's latest 65,536 discards. An
   * open receive that names the tag still gets its message.
   */
  public void discard(long tag) throws IOException {
    try {
      NativeServing.discard(driver().handle(), peerHandle(), tag);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns its figures now. A peer's outlast its connection, until the worker is closed. */
  public Counters getCounters() throws IOException {
    try {
      return new Counters(NativeServing.counters(driver().handle(), peerHandle()));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Waits for the next local or remote id. */
  public Notice probe() throws IOException {
    return probeWithin(Waits.FOREVER);
  }

  /** As {@link #probe()}, or gives null if none comes in time. */
  public Notice probe(Duration timeout) throws IOException {
    return probeWithin(Waits.nanos(timeout));
  }

  private Notice probeWithin(long nanos) throws IOException {
    Notice[] one = new Notice[1];
    return driver()
        .waits
        .take(Abi.TOPIC_NOTICE, key(), nanos, () -> fill(one, false) > 0 ? one[0] : null);
  }

  /**
   * Makes progress without waiting, overwrites the array's first notices with up to 64 that have
   * come, and returns how many. It allocates only where the array has null.
   */
  public int probe(Notice[] into) throws IOException {
    return fill(Checks.given("the array", into), true);
  }

  private int fill(Notice[] into, boolean drives) throws VerbsException {
    Driver driver = driver();
    int most = Math.min(into.length, Abi.EXCHANGE_BATCH);
    int count;
    boolean hasReports;
    boolean anyLocal = false;
    Exchange exchange = driver.borrow();
    try {
      count = FastTransfers.probe(driver.handle(), peerHandle(), most, drives, exchange.address());
      Checks.succeeded(count);
      hasReports = exchange.hasMore();
      for (int index = 0, at = 0; index < count; index++, at += Abi.ARRIVAL_BYTES) {
        Notice notice = into[index] == null ? new Notice() : into[index];
        notice.read(exchange.body, at, exchange.peerAt(at + Abi.ARRIVAL_PEER, null));
        into[index] = notice;
        anyLocal |=
            notice.getKind() == Notice.Kind.LOCAL_PUT || notice.getKind() == Notice.Kind.LOCAL_GET;
      }
    } finally {
      exchange.giveBack();
      Reference.reachabilityFence(this);
    }
    // Whoever sees a local id may start its request again.
    if (hasReports || anyLocal) {
      driver.settle(hasReports);
    }
    return count;
  }
}
