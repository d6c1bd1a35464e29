package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeServing;
import io.ferroverbs.internal.NativeWorkers;
import java.io.IOException;
import java.lang.ref.Reference;
import java.net.InetSocketAddress;
import java.time.Duration;

/**
 * A worker's connection to another. Any thread may use it. Compare two with {@code equals}.
 *
 * <p>A {@link Request} puts to it, gets from it, and sends to it without waiting.
 */
public final class Peer extends Source implements AutoCloseable {
  private final Worker worker;
  private final Handle handle;
  private final long key;
  private final String address;
  private final byte[] introduction;

  Peer(Worker worker, long key, String address, byte[] introduction, Handle handle) {
    this.worker = worker;
    this.key = key;
    this.address = address;
    this.introduction = introduction;
    this.handle = handle;
  }

  static int indexOf(long key) {
    return (int) key & (1 << Abi.PEER_INDEX_BITS) - 1;
  }

  @Override
  long key() {
    return key;
  }

  @Override
  Driver driver() {
    return worker.driver();
  }

  @Override
  long peerHandle() {
    return handle.value();
  }

  /** Returns the worker on this side. */
  public Worker getWorker() {
    return worker;
  }

  /** Returns the other end's address. */
  public InetSocketAddress getAddress() {
    return Addresses.parse(address);
  }

  /** Returns a number that no other peer of this worker has, had or will have. */
  public long getId() {
    return key >>> Abi.PEER_INDEX_BITS;
  }

  /** Returns a number below the maximum of peers. A later peer may get it once this has gone. */
  public int getIndex() {
    return indexOf(key);
  }

  /** Returns what it has said of itself when it called. That is nothing if this side has called. */
  public byte[] getIntroduction() {
    return introduction.clone();
  }

  /**
   * Tells whether its connection has been made, and is not known to have ended. This makes no
   * progress.
   */
  public boolean isConnected() {
    try {
      return NativeServing.isConnected(peerHandle());
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /**
   * Waits until its connection has been made, and tells whether that was in time. It throws if that
   * never will be.
   */
  public boolean awaitConnected(Duration timeout) throws IOException {
    return awaitConnectedWithin(Waits.nanos(timeout));
  }

  boolean awaitConnectedWithin(long nanos) throws IOException {
    Waits.Taker<Peer> test = () -> handle.call(NativeWorkers::testConnected) ? this : null;
    return driver().waits.take(Abi.TOPIC_CONNECTED, key, nanos, test) != null;
  }

  /**
   * Tells whether it takes a send, put or get. Once its queue is full this is false until half has
   * left, and then {@link PeerEvent.Kind#WRITABLE} comes.
   */
  public boolean isWritable() {
    try {
      return NativeServing.isWritable(peerHandle());
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns the bytes of its open sends. */
  public long getQueuedBytes() {
    try {
      return NativeServing.queuedBytes(peerHandle());
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  /** Returns why the connection has ended, or null if the worker has not noticed that it has. */
  public VerbsException getFailure() {
    try {
      return Failures.take(handle.call(NativeWorkers::failure));
    } catch (VerbsException closed) {
      return closed;
    }
  }

  /**
   * Sends a message in the standard mode, and waits until the array can be used again. If an
   * interrupt makes this throw, the message is never received.
   */
  public void send(long tag, byte[] bytes) throws IOException {
    sendWithin(tag, bytes, Waits.FOREVER);
  }

  /**
   * As {@link #send(long, byte[])}, and tells whether that was in time. If not, the message is
   * never received.
   */
  public boolean send(long tag, byte[] bytes, Duration timeout) throws IOException {
    return sendWithin(tag, bytes, Waits.nanos(timeout));
  }

  private boolean sendWithin(long tag, byte[] bytes, long nanos) throws IOException {
    Order order = new Order();
    order.setMemory(Checks.given("the array", bytes), 0, bytes.length);
    return new Lifecycle(driver(), null).call(order, Abi.JOB_REVOCABLE_SEND, this, tag, nanos);
  }

  /**
   * Starts to {@link #close()} the connection. Its {@linkplain Worker#nextEvent event} tells when
   * it has ended, and a close then returns at once.
   */
  public void startClose() {
    startCloseWithin(Waits.FOREVER);
  }

  private void startCloseWithin(long nanos) {
    NativeWorkers.startClosingPeer(peerHandle(), nanos);
    Reference.reachabilityFence(this);
  }

  /**
   * Ends the connection at once. Its open requests have failed on return, and their memory is free.
   *
   * <p>What had not reached the peer is lost, and no close reports that. What it sent and the
   * program has not taken is discarded, even if it had left already.
   */
  public void abort() {
    NativeServing.abort(peerHandle());
    Reference.reachabilityFence(this);
    driver().settle();
  }

  /**
   * Ends the connection, once what has finished here has reached the peer, buffered messages
   * included. It throws if that takes longer than the worker's timeout, or if any of it may be
   * lost. An interrupt does not end this wait.
   *
   * <p>Open requests fail. The peer's messages and ids that were not taken are discarded.
   */
  @Override
  public void close() throws IOException {
    closeWithin(Waits.FOREVER);
  }

  /** As {@link #close()}, with a timeout in place of the worker's. */
  public void close(Duration timeout) throws IOException {
    closeWithin(Waits.limit(timeout));
  }

  private void closeWithin(long nanos) throws IOException {
    startCloseWithin(nanos);
    driver().waits.uninterruptibly(Abi.TOPIC_ENDED, key);
    driver().settle();
    handle.run(NativeWorkers::finishClosingPeer);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Peer peer && peer.worker == worker && peer.key == key;
  }

  @Override
  public int hashCode() {
    return Long.hashCode(getId());
  }

  @Override
  public String toString() {
    return "peer " + getId() + " at " + address;
  }
}
