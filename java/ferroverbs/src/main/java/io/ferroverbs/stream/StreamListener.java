package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.NativeStreams;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Duration;

/**
 * Takes the connections of {@link StreamChannel}s. A client connects whether or not a thread is
 * accepting.
 */
public final class StreamListener extends Selectable {
  private final InetSocketAddress address;

  private StreamListener(long value) throws VerbsException {
    super(value);
    address = Addresses.parse(handle.call(NativeStreams::listeningAddress));
  }

  /** Listens with the default options. */
  public static StreamListener open(SocketAddress address) throws IOException {
    return open(address, new StreamOptions());
  }

  /**
   * Listens on an address, where port 0 has one chosen. A wildcard takes clients on the adapters
   * and on {@code shm0}.
   */
  public static StreamListener open(SocketAddress address, StreamOptions options)
      throws IOException {
    try {
      return new StreamListener(Checks.given("the options", options).listen(address));
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    }
  }

  /** Returns its address, with the port that was chosen. */
  public InetSocketAddress getLocalAddress() {
    return address;
  }

  /**
   * Takes the oldest connected stream, which blocks. Returns null if there is none, and this does
   * not block.
   */
  public StreamChannel accept() throws IOException {
    return accept(Deadline.NEVER);
  }

  /** As {@link #accept()}, and returns null if none comes in time. */
  public StreamChannel accept(Duration timeout) throws IOException {
    return accept(Deadline.nanos(timeout));
  }

  private StreamChannel accept(long nanos) throws IOException {
    Deadline deadline = Deadline.after(nanos);
    try {
      do {
        long accepted = handle.call(NativeStreams::accept);
        if (accepted != 0) {
          return StreamChannel.accepted(accepted);
        }
      } while (isBlocking() && waits.await(StreamSelector.READ, deadline));
      return null;
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    }
  }

  /**
   * Frees the port, ends the waits of other threads, and resets the streams that were not accepted.
   */
  @Override
  public void close() {
    release();
  }

  @Override
  public String toString() {
    return "StreamListener[" + address + "]";
  }
}
