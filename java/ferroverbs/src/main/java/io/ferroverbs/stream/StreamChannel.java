package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.NativeStreams;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.ref.Reference;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.ByteChannel;
import java.nio.channels.GatheringByteChannel;
import java.nio.channels.NotYetConnectedException;
import java.nio.channels.ScatteringByteChannel;
import java.time.Duration;
import java.util.Objects;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;

/**
 * One end of an ordered byte stream. One thread may read while another writes, and buffers may be
 * of any kind.
 *
 * <p>A blocking read waits for the first byte, and a blocking write until all are taken. What was
 * taken is sent with no further call. A timeout or an interrupt loses nothing: the buffers'
 * positions and the exception's {@code bytesTransferred} tell how far a write got.
 */
public final class StreamChannel extends Selectable
    implements ByteChannel, GatheringByteChannel, ScatteringByteChannel {
  /** Of the pauses in which a close waits for its delivery. */
  private static final long SHORTEST_PAUSE_NANOS = 50_000;

  private static final long LONGEST_PAUSE_NANOS = 20_000_000;

  private record Ends(InetSocketAddress local, InetSocketAddress remote, String device) {}

  private final ReentrantLock readLock = new ReentrantLock();
  private final ReentrantLock writeLock = new ReentrantLock();

  /** Null until it is known to be connected. */
  private volatile Ends ends;

  private volatile long readTimeout = Deadline.NEVER;
  private volatile long writeTimeout = Deadline.NEVER;
  private volatile boolean isClosing;

  private StreamChannel(long value) {
    super(value);
  }

  static StreamChannel accepted(long value) throws VerbsException {
    StreamChannel stream = new StreamChannel(value);
    stream.describe();
    return stream;
  }

  /** Connects with the default options. */
  public static StreamChannel connect(SocketAddress address) throws IOException {
    return connect(address, new StreamOptions());
  }

  /**
   * Connects to a {@link StreamListener}.
   *
   * @throws java.net.ConnectException if nothing listens there, or the two secrets differ
   * @throws SocketTimeoutException if no answer comes within the options' timeout
   */
  public static StreamChannel connect(SocketAddress address, StreamOptions options)
      throws IOException {
    StreamChannel stream = startConnect(null, address, options);
    try {
      stream.finishConnect();
      return stream;
    } catch (IOException failure) {
      stream.close();
      throw failure;
    }
  }

  /**
   * Starts to connect, from {@code source} unless that is null. Call {@link #finishConnect} next.
   */
  public static StreamChannel startConnect(
      SocketAddress source, SocketAddress address, StreamOptions options) throws IOException {
    try {
      return new StreamChannel(Checks.given("the options", options).connect(source, address));
    } catch (VerbsException failure) {
      throw Failures.ofConnecting(failure);
    }
  }

  /**
   * Tells whether it has connected, and waits for that if it blocks. It throws if it never will.
   */
  public boolean finishConnect() throws IOException {
    requireOpen();
    try {
      while (ends == null && !describe() && isBlocking()) {
        waits.await(StreamSelector.WRITE, Deadline.after(Deadline.NEVER));
      }
      return ends != null;
    } catch (VerbsException failure) {
      throw Failures.ofConnecting(failure);
    }
  }

  private boolean describe() throws VerbsException {
    String[] texts = handle.call(NativeStreams::describe);
    if (texts != null) {
      ends = new Ends(Addresses.parse(texts[0]), Addresses.parse(texts[1]), texts[2]);
    }
    return texts != null;
  }

  /** Returns its own address, or null until it has connected. */
  public InetSocketAddress getLocalAddress() {
    return ends == null ? null : ends.local;
  }

  /** Returns the other end's address, or null until it has connected. */
  public InetSocketAddress getRemoteAddress() {
    return ends == null ? null : ends.remote;
  }

  /** Returns the name of its device, or null until it has connected. */
  public String getDeviceName() {
    return ends == null ? null : ends.device;
  }

  /**
   * Returns why it cannot be used any more, once that has been noticed, or null. The peer's orderly
   * close is no failure.
   */
  public IOException getFailure() {
    try {
      handle.run(NativeStreams::check);
      return null;
    } catch (VerbsException failure) {
      return ends == null ? Failures.ofConnecting(failure) : Failures.of(failure);
    }
  }

  /**
   * Has a read throw a {@link SocketTimeoutException} after so long without a byte. Null, the
   * default, is no limit.
   */
  public void setReadTimeout(Duration timeout) {
    readTimeout = timeout == null ? Deadline.NEVER : Deadline.nanos(timeout);
  }

  /** The same, for a write that has found no room for so long. */
  public void setWriteTimeout(Duration timeout) {
    writeTimeout = timeout == null ? Deadline.NEVER : Deadline.nanos(timeout);
  }

  @Override
  public int read(ByteBuffer into) throws IOException {
    requireWritable(into);
    enter(readLock);
    try {
      return readSome(into);
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    } finally {
      leave(readLock);
    }
  }

  @Override
  public long read(ByteBuffer[] into) throws IOException {
    return read(into, 0, Checks.given("the buffers", into).length);
  }

  @Override
  public long read(ByteBuffer[] into, int offset, int length) throws IOException {
    Objects.checkFromIndexSize(offset, length, Checks.given("the buffers", into).length);
    for (int index = offset; index < offset + length; index++) {
      requireWritable(into[index]);
    }
    long total = 0;
    enter(readLock);
    try {
      for (int index = offset; index < offset + length; index++) {
        int count =
            total == 0
                ? readSome(into[index])
                : Math.max(0, Copies.read(handle.value(), into[index]));
        total += count;
        if (count < 0 || into[index].hasRemaining()) {
          break;
        }
      }
      return total;
    } catch (VerbsException failure) {
      // The next read meets it again.
      if (total > 0) {
        return total;
      }
      throw Failures.of(failure);
    } finally {
      leave(readLock);
    }
  }

  private static void requireWritable(ByteBuffer buffer) {
    if (Checks.given("the buffer", buffer).isReadOnly()) {
      throw new IllegalArgumentException("the buffer is read-only");
    }
  }

  private int readSome(ByteBuffer into) throws IOException {
    Deadline deadline = null;
    while (into.hasRemaining()) {
      int count = Copies.read(handle.value(), into);
      if (count != Abi.WOULD_BLOCK) {
        return count == 0 ? -1 : count;
      } else if (!isBlocking()) {
        break;
      }
      deadline = await(StreamSelector.READ, deadline, readTimeout);
    }
    return 0;
  }

  @Override
  public int write(ByteBuffer from) throws IOException {
    Checks.given("the buffer", from);
    enter(writeLock);
    try {
      return writeAll(from, false);
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    } finally {
      leave(writeLock);
    }
  }

  @Override
  public long write(ByteBuffer[] from) throws IOException {
    return write(from, 0, Checks.given("the buffers", from).length);
  }

  /** The buffers' bytes leave together, in as few packets as they fit. */
  @Override
  public long write(ByteBuffer[] from, int offset, int length) throws IOException {
    Objects.checkFromIndexSize(offset, length, Checks.given("the buffers", from).length);
    for (int index = offset; index < offset + length; index++) {
      Checks.given("a buffer", from[index]);
    }
    long total = 0;
    boolean isFlushed = false;
    enter(writeLock);
    try {
      for (int index = offset; index < offset + length && !isFlushed; index++) {
        boolean hasMore = index + 1 < offset + length;
        total += writeAll(from[index], hasMore);
        isFlushed = !hasMore || from[index].hasRemaining();
      }
      return total;
    } catch (InterruptedIOException givenUp) {
      givenUp.bytesTransferred += (int) total;
      throw givenUp;
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    } finally {
      if (!isFlushed) {
        Copies.flush(handle.value());
      }
      leave(writeLock);
    }
  }

  private int writeAll(ByteBuffer from, boolean hasMore) throws IOException {
    int total = 0;
    try {
      for (Deadline deadline = null; ; ) {
        int count = Copies.write(handle.value(), from, hasMore);
        total += Math.max(0, count);
        if (!from.hasRemaining() || count == Abi.WOULD_BLOCK && !isBlocking()) {
          return total;
        }
        deadline =
            count == Abi.WOULD_BLOCK ? await(StreamSelector.WRITE, deadline, writeTimeout) : null;
      }
    } catch (InterruptedIOException givenUp) {
      givenUp.bytesTransferred = total;
      throw givenUp;
    }
  }

  /** Returns the deadline, which starts now if it is null. */
  private Deadline await(int interest, Deadline given, long nanos) throws IOException {
    Deadline deadline = given == null ? Deadline.after(nanos) : given;
    if (!waits.await(interest, deadline)) {
      String verb = interest == StreamSelector.READ ? "read" : "write";
      throw new SocketTimeoutException(
          verb + ": it could not go on within " + Duration.ofNanos(nanos).toMillis() + " ms");
    }
    return deadline;
  }

  private void requireConnected() throws IOException {
    requireOpen();
    if (ends == null) {
      throw new NotYetConnectedException();
    }
  }

  private void enter(ReentrantLock lock) throws IOException {
    requireConnected();
    try {
      if (!lock.tryLock()) {
        lock.lockInterruptibly();
      }
    } catch (InterruptedException interrupt) {
      throw Failures.interrupted();
    }
  }

  private void leave(ReentrantLock lock) {
    lock.unlock();
    Reference.reachabilityFence(this);
  }

  /** Ends the input. Reads then give -1, and what comes is discarded. */
  public void shutdownInput() throws IOException {
    shutDown(true);
  }

  /** Ends the output. The peer reads that end behind the last byte, and may go on writing. */
  public void shutdownOutput() throws IOException {
    shutDown(false);
  }

  private void shutDown(boolean isInput) throws IOException {
    requireConnected();
    try {
      handle.run(own -> NativeStreams.shutDown(own, isInput));
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    }
  }

  @Override
  public boolean isOpen() {
    return !isClosing && super.isOpen();
  }

  /**
   * Ends both directions, and the waits of other threads. It does not wait: what was written is
   * delivered in the background, and an exit of the JVM waits up to 10 s for that.
   */
  @Override
  public void close() {
    release();
  }

  /**
   * Closes it, and waits until all that was written has reached the peer's process.
   *
   * @throws SocketTimeoutException if that takes too long. The delivery goes on
   * @throws IOException if some may not have, or the peer is known to have closed before it had
   *     read all
   */
  public void closeAndWait(Duration timeout) throws IOException {
    Deadline deadline = Deadline.after(Deadline.nanos(timeout));
    requireOpen();
    isClosing = true;
    try {
      for (long pause = SHORTEST_PAUSE_NANOS;
          !handle.call(NativeStreams::tryClose);
          pause += pause / 2) {
        pause = Math.min(pause, Math.min(LONGEST_PAUSE_NANOS, deadline.nanosLeft()));
        if (Thread.currentThread().isInterrupted()) {
          throw Failures.interrupted();
        } else if (pause == 0) {
          throw new SocketTimeoutException(
              "close: the last bytes have not arrived within " + timeout.toMillis() + " ms");
        }
        LockSupport.parkNanos(pause);
      }
    } catch (VerbsException failure) {
      throw Failures.of(failure);
    } finally {
      release();
    }
  }

  /** Closes it at once. The peer's read fails behind the bytes that had reached it. */
  public void reset() {
    NativeStreams.reset(handle.value());
    release();
  }

  @Override
  public String toString() {
    Ends known = ends;
    return "StreamChannel["
        + (known == null
            ? "connecting"
            : known.local + " to " + known.remote + " on " + known.device)
        + "]";
  }
}
