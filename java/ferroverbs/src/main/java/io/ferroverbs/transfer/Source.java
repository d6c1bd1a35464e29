package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastTransfers;
import io.ferroverbs.internal.NativeWorkers;
import java.io.IOException;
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

  /**
   * Waits for the oldest message with this tag, and receives it whatever its length. One that is
   * too long for the heap fails the receive, and is consumed.
   */
  public Message receive(long tag) throws IOException {
    return receiveWithin(tag, Driver.FOREVER);
  }

  /**
   * As {@link #receive(long)}, or gives null if none comes in time. A long message that has begun
   * to cross is awaited whole, and lost if the thread is interrupted then.
   */
  public Message receive(long tag, Duration timeout) throws IOException {
    return receiveWithin(tag, Driver.nanos(timeout));
  }

  private Message receiveWithin(long tag, long nanos) throws IOException {
    Request request = new Request(driver());
    byte[] bytes = driver().await(nanos, () -> startReceiving(tag, request));
    if (bytes == null) {
      return null;
    }
    request.await();
    return new Message(request.getPeer(), request.getTag(), bytes);
  }

  /** The lock is held throughout, so the receive takes the message that was seen. */
  private byte[] startReceiving(long tag, Request request) throws IOException {
    Envelope seen = look(tag, false);
    if (seen == null) {
      return null;
    }
    byte[] bytes;
    try {
      bytes = seen.newArray();
    } catch (VerbsException tooLong) {
      // It would otherwise stand before every other peer's messages for good.
      ((Claim) look(tag, true)).close();
      throw tooLong;
    }
    request.setMemory(bytes).receive(seen.getPeer(), seen.getTag());
    return bytes;
  }

  /** Looks at the message that a receive would take, or gives null if none comes in time. */
  public Envelope peek(long tag, Duration timeout) throws IOException {
    return driver().await(Driver.nanos(timeout), () -> look(tag, false));
  }

  /** As {@link #peek}, and keeps the message from every other receive. */
  public Claim claim(long tag, Duration timeout) throws IOException {
    return (Claim) driver().await(Driver.nanos(timeout), () -> look(tag, true));
  }

  private Envelope look(long tag, boolean claim) throws VerbsException {
    Driver driver = driver();
    if (!NativeWorkers.peek(driver.handle(), peerHandle(), tag, driver.block.address(), claim)) {
      return null;
    }
    Peer peer = driver.peers.named(driver.block, Abi.ENVELOPE_PEER);
    long own = driver.block.getLong(Abi.ENVELOPE_TAG);
    long length = driver.block.getLong(Abi.ENVELOPE_LENGTH);
    return claim
        ? new Claim(peer, own, length, driver.peers.adopt(driver.block.getLong(Abi.ENVELOPE_CLAIM)))
        : new Envelope(peer, own, length);
  }

  /** Waits for the next local or remote id. */
  public Notice probe() throws IOException {
    return probeWithin(Driver.FOREVER);
  }

  /** As {@link #probe()}, or gives null if none comes in time. */
  public Notice probe(Duration timeout) throws IOException {
    return probeWithin(Driver.nanos(timeout));
  }

  private Notice probeWithin(long nanos) throws IOException {
    Notice[] one = new Notice[1];
    return driver().await(nanos, () -> fill(one) > 0 ? one[0] : null);
  }

  /**
   * Makes progress without waiting, overwrites the array's first notices with up to 64 that have
   * come, and returns how many. It allocates only where the array has null.
   */
  public int probe(Notice[] into) throws IOException {
    Checks.given("the array", into);
    Driver driver = driver();
    driver.lock.lock();
    try {
      // Filling makes progress too, but takes no outcomes.
      if (into.length == 0 || !driver.requests.isEmpty()) {
        driver.collect();
      }
      return fill(into);
    } finally {
      driver.release();
    }
  }

  private int fill(Notice[] into) throws VerbsException {
    Driver driver = driver();
    int most = Math.min(into.length, Driver.BATCH);
    int count =
        (int)
            Checks.succeeded(
                FastTransfers.probe(driver.handle(), peerHandle(), driver.block.address(), most));
    boolean anyLocal = false;
    for (int index = 0, at = 0; index < count; index++, at += Abi.ARRIVAL_BYTES) {
      Notice notice = into[index] == null ? new Notice() : into[index];
      notice.read(driver.block, at, driver.peers.named(driver.block, at + Abi.ARRIVAL_PEER));
      into[index] = notice;
      anyLocal |=
          notice.getKind() == Notice.Kind.LOCAL_PUT || notice.getKind() == Notice.Kind.LOCAL_GET;
    }
    // Whoever sees a local id may start its request again.
    if (anyLocal) {
      driver.collect();
    }
    return count;
  }
}
