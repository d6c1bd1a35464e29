package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeWorkers;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetSocketAddress;

/**
 * A worker's connection to another. Any thread may use it. Compare two with {@code equals}.
 *
 * <p>A {@link Request} puts to it, gets from it, and sends to it without waiting.
 */
public final class Peer extends Source implements AutoCloseable {
  private final Worker worker;
  private final Handle handle;
  private final long id;
  private final int index;
  private final String address;

  Peer(Worker worker, Handle handle, long id, int index) throws VerbsException {
    this.worker = worker;
    this.handle = handle;
    this.id = id;
    this.index = index;
    address = handle.call(NativeWorkers::address);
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
    return id;
  }

  /** Returns a number below the maximum of peers. A later peer may get it once this has gone. */
  public int getIndex() {
    return index;
  }

  /** Returns why the connection has ended, or null if the worker has not noticed that it has. */
  public VerbsException getFailure() {
    try {
      return Driver.takeFailure(handle.call(NativeWorkers::failure));
    } catch (VerbsException closed) {
      return closed;
    }
  }

  /**
   * Sends a message in the standard mode, and waits until the array can be used again. After an
   * interrupt the message may still leave, unless nothing of it had been posted.
   */
  public void send(long tag, byte[] bytes) throws IOException {
    Request request = worker.newRequest().setMemory(bytes).send(this, tag);
    try {
      request.await();
    } catch (InterruptedIOException interrupt) {
      request.cancel();
      throw interrupt;
    }
  }

  void startClose() throws VerbsException {
    handle.run(NativeWorkers::startClose);
  }

  /**
   * Ends the connection, once what has finished here has reached the peer, buffered messages
   * included. It throws if that takes longer than the worker's timeout, and ignores interrupts.
   *
   * <p>Open requests fail. The peer's messages and ids that were not taken are discarded.
   */
  @Override
  public void close() throws IOException {
    startClose();
    driver().awaitUninterruptibly(this::getFailure);
    VerbsException cause = getFailure();
    if (cause.getKind() == VerbsException.Kind.TIMED_OUT) {
      throw cause;
    }
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof Peer peer && peer.worker == worker && peer.id == id;
  }

  @Override
  public int hashCode() {
    return Long.hashCode(id);
  }

  @Override
  public String toString() {
    return "peer " + id + " at " + address;
  }
}
