package io.ferroverbs.netty;

import static io.ferroverbs.stream.StreamSelector.END;
import static io.ferroverbs.stream.StreamSelector.FAILED;
import static io.ferroverbs.stream.StreamSelector.READ;
import static io.ferroverbs.stream.StreamSelector.WRITE;

import io.ferroverbs.stream.Selectable;
import io.ferroverbs.stream.StreamChannel;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelOutboundBuffer;
import io.netty.channel.ChannelPromise;
import io.netty.channel.ConnectTimeoutException;
import io.netty.channel.RecvByteBufAllocator;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.channel.socket.ChannelInputShutdownReadComplete;
import io.netty.channel.socket.DefaultSocketChannelConfig;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.SocketChannel;
import io.netty.channel.socket.SocketChannelConfig;
import io.netty.util.concurrent.PromiseCombiner;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.SocketTimeoutException;
import java.nio.channels.AlreadyBoundException;
import java.nio.channels.AlreadyConnectedException;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.ConnectionPendingException;
import java.nio.channels.NotYetConnectedException;
import java.time.Duration;
import java.time.temporal.ChronoUnit;

/**
 * A Netty socket channel on a {@link StreamChannel}.
 *
 * <p>A close delivers what was written, unless {@code SO_LINGER} is zero, which resets. TCP's other
 * options are kept, and have no effect. A peer that is lost closes the channel, after its last
 * bytes and an {@code exceptionCaught}, whether or not the channel is reading. If a flush finds the
 * loss first, that fails with the cause in their place.
 */
public final class RdmaSocketChannel extends AbstractRdmaChannel implements SocketChannel {
  private final SocketChannelConfig config =
      new DefaultSocketChannelConfig(this, new TcpOptions.Client()) {
        @Override
        protected void autoReadCleared() {
          cancelRead();
        }
      };

  private volatile StreamChannel stream;
  private volatile InetSocketAddress source;
  private volatile boolean isConnected;
  private volatile boolean isInputShutdown;
  private volatile boolean isOutputShutdown;

  /** Whether the pipeline has been told that the input has ended. */
  private boolean hasInputEnded;

  private ChannelPromise connecting;
  private InetSocketAddress destination;

  /** Creates one that is not connected. */
  public RdmaSocketChannel() {
    super(null);
  }

  RdmaSocketChannel(RdmaServerSocketChannel parent, StreamChannel accepted) {
    super(parent);
    stream = accepted;
    isConnected = true;
    watch(END | FAILED, true);
  }

  /**
   * Returns the name of its device, such as {@code mlx5_0} or {@code shm0}, or null until it has
   * connected.
   */
  public String deviceName() {
    return stream == null ? null : stream.getDeviceName();
  }

  @Override
  public ServerSocketChannel parent() {
    return (ServerSocketChannel) super.parent();
  }

  @Override
  public SocketChannelConfig config() {
    return config;
  }

  @Override
  public boolean isActive() {
    return isOpen() && isConnected;
  }

  @Override
  Selectable selectable() {
    return stream;
  }

  @Override
  protected SocketAddress localAddress0() {
    return isConnected ? stream.getLocalAddress() : source;
  }

  @Override
  protected SocketAddress remoteAddress0() {
    return isConnected ? stream.getRemoteAddress() : null;
  }

  /** The address is taken when it connects. */
  @Override
  protected void doBind(SocketAddress address) {
    if (source != null || stream != null) {
      throw new AlreadyBoundException();
    }
    source = checked(address);
  }

  @Override
  void handle(int ready) {
    SocketUnsafe unsafe = (SocketUnsafe) unsafe();
    if (!isConnected) {
      unsafe.finishConnect();
    } else if ((ready & FAILED) != 0) {
      unsafe.fail();
    } else {
      if ((ready & WRITE) != 0) {
        unsafe.resumeFlush();
      }
      if ((ready & END) != 0) {
        endInput();
      } else if ((ready & READ) != 0 && isWatching(READ)) {
        receive(false);
      }
    }
  }

  @Override
  protected void doBeginRead() {
    if (!hasInputEnded) {
      super.doBeginRead();
    }
  }

  /** A failure of the stream's own is left for the event that reports it. */
  @SuppressWarnings("deprecation") // Netty's own interfaces still give this handle.
  private void receive(boolean takesAll) {
    RecvByteBufAllocator.Handle round = unsafe().recvBufAllocHandle();
    round.reset(config);
    Throwable failure = null;
    try {
      while (isOpen() && readOnce(round) && (takesAll || round.continueReading())) {
        // Each read has passed its buffer on.
      }
    } catch (IOException | RuntimeException | OutOfMemoryError thrown) {
      failure = stream.getFailure() == null ? thrown : null;
    }
    round.readComplete();
    pipeline().fireChannelReadComplete();
    if (failure != null) {
      pipeline().fireExceptionCaught(failure);
      close();
    }
    stopReadingUnlessAsked();
  }

  /** Returns whether there were any bytes. */
  @SuppressWarnings("deprecation") // As above.
  private boolean readOnce(RecvByteBufAllocator.Handle round) throws IOException {
    ByteBuf bytes = round.allocate(config.getAllocator());
    int count = 0;
    try {
      round.attemptedBytesRead(bytes.writableBytes());
      count = bytes.writeBytes(stream, bytes.writableBytes());
      round.lastBytesRead(count);
    } finally {
      if (count <= 0) {
        bytes.release();
      }
    }
    if (count > 0) {
      round.incMessagesRead(1);
      isReadPending = false;
      pipeline().fireChannelRead(bytes);
    }
    return count > 0;
  }

  private void endInput() {
    boolean isByPeer = !isInputShutdown;
    hasInputEnded = true;
    watch(READ | END, false);
    if (!isOpen()) {
      return;
    } else if (isByPeer && !config.isAllowHalfClosure()) {
      unsafe().close(unsafe().voidPromise());
      return;
    }
    isInputShutdown = true;
    if (isByPeer) {
      pipeline().fireUserEventTriggered(ChannelInputShutdownEvent.INSTANCE);
    }
    pipeline().fireUserEventTriggered(ChannelInputShutdownReadComplete.INSTANCE);
  }

  @Override
  protected Object filterOutboundMessage(Object message) {
    return Output.filter(message);
  }

  @Override
  protected void doWrite(ChannelOutboundBuffer messages) throws IOException {
    watch(WRITE, !Output.write(messages, stream, config.getWriteSpinCount()));
  }

  @Override
  public boolean isInputShutdown() {
    return isInputShutdown || !isActive();
  }

  @Override
  public boolean isOutputShutdown() {
    return isOutputShutdown || !isActive();
  }

  @Override
  public boolean isShutdown() {
    return isInputShutdown() && isOutputShutdown();
  }

  @Override
  public ChannelFuture shutdownInput() {
    return shutdownInput(newPromise());
  }

  @Override
  public ChannelFuture shutdownInput(ChannelPromise promise) {
    return onEventLoop(
        promise,
        () -> {
          try {
            connected().shutdownInput();
            isInputShutdown = true;
            promise.setSuccess();
          } catch (IOException | NotYetConnectedException failure) {
            promise.setFailure(failure);
          }
        });
  }

  @Override
  public ChannelFuture shutdownOutput() {
    return shutdownOutput(newPromise());
  }

  @Override
  public ChannelFuture shutdownOutput(ChannelPromise promise) {
    return onEventLoop(promise, () -> ((SocketUnsafe) unsafe()).shutdownOutput(promise));
  }

  @Override
  protected void doShutdownOutput() throws IOException {
    connected().shutdownOutput();
    watch(WRITE, false);
    isOutputShutdown = true;
  }

  @Override
  public ChannelFuture shutdown() {
    return shutdown(newPromise());
  }

  @Override
  public ChannelFuture shutdown(ChannelPromise promise) {
    return onEventLoop(
        promise,
        () -> {
          PromiseCombiner both = new PromiseCombiner(eventLoop());
          both.addAll(shutdownOutput(), shutdownInput());
          both.finish(promise);
        });
  }

  private ChannelFuture onEventLoop(ChannelPromise promise, Runnable task) {
    if (eventLoop().inEventLoop()) {
      task.run();
    } else {
      eventLoop().execute(task);
    }
    return promise;
  }

  private StreamChannel connected() throws ClosedChannelException {
    if (!isOpen()) {
      throw new ClosedChannelException();
    } else if (!isConnected) {
      throw new NotYetConnectedException();
    }
    return stream;
  }

  @Override
  void release() {
    if (stream != null && config.getSoLinger() == 0) {
      stream.reset();
    } else if (stream != null) {
      stream.close();
    }
    if (connecting != null) {
      connecting.tryFailure(new ClosedChannelException());
    }
  }

  @Override
  protected AbstractUnsafe newUnsafe() {
    return new SocketUnsafe();
  }

  private final class SocketUnsafe extends RdmaUnsafe {
    @Override
    public void connect(SocketAddress remote, SocketAddress local, ChannelPromise promise) {
      if (promise.isDone() || !ensureOpen(promise)) {
        return;
      } else if (stream != null) {
        promise.tryFailure(
            isConnected ? new AlreadyConnectedException() : new ConnectionPendingException());
        return;
      }
      connecting = promise;
      try {
        destination = checked(remote);
        if (local != null) {
          doBind(local);
        }
        int millis = config.getConnectTimeoutMillis();
        Duration timeout =
            millis > 0 ? Duration.ofMillis(millis) : ChronoUnit.FOREVER.getDuration();
        stream = StreamChannel.startConnect(source, destination, options().setTimeout(timeout));
        watch(WRITE | END | FAILED, true);
      } catch (IOException | RuntimeException failure) {
        giveUp(failure);
        return;
      }
      promise.addListener(
          outcome -> {
            if (outcome.isCancelled()) {
              close();
            }
          });
    }

    void finishConnect() {
      try {
        if (!stream.finishConnect()) {
          return;
        }
      } catch (SocketTimeoutException late) {
        String message =
            "connection timed out after "
                + config.getConnectTimeoutMillis()
                + " ms: "
                + destination;
        giveUp(new ConnectTimeoutException(message).initCause(late));
        return;
      } catch (IOException failure) {
        giveUp(failure);
        return;
      }
      ChannelPromise promise = connecting;
      connecting = null;
      isConnected = true;
      forgetSource();
      watch(WRITE, false);
      // As in Netty's own transports, the channel is active even if its connect was cancelled just
      // now.
      boolean isWanted = promise.trySuccess();
      pipeline().fireChannelActive();
      if (!isWanted) {
        close();
      }
    }

    /** The address that it was bound to may have had no port. */
    @SuppressWarnings("deprecation") // Nothing else clears Netty's copy.
    private void forgetSource() {
      invalidateLocalAddress();
    }

    private void giveUp(Throwable cause) {
      connecting.tryFailure(cause);
      close();
    }

    /** While it waits for room, only the event that brings some flushes. */
    @Override
    protected void flush0() {
      if (!isConnected || !isWatching(WRITE)) {
        super.flush0();
      }
    }

    void resumeFlush() {
      ChannelOutboundBuffer messages = outboundBuffer();
      if (messages == null || messages.isEmpty()) {
        watch(WRITE, false);
      } else {
        super.flush0();
      }
    }

    /** No more can come, so what is left is passed on even with auto-read off. */
    void fail() {
      IOException cause = stream.getFailure();
      if (!hasInputEnded) {
        receive(true);
      }
      if (isOpen()) {
        pipeline().fireExceptionCaught(cause);
      }
      ClosedChannelException closed = new ClosedChannelException();
      closed.initCause(cause);
      close(voidPromise(), cause, closed);
    }
  }
}
