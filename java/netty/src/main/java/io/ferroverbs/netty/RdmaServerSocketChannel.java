package io.ferroverbs.netty;

import io.ferroverbs.stream.Selectable;
import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamListener;
import io.netty.channel.ChannelOutboundBuffer;
import io.netty.channel.ChannelPromise;
import io.netty.channel.RecvByteBufAllocator;
import io.netty.channel.socket.DefaultServerSocketChannelConfig;
import io.netty.channel.socket.ServerSocketChannel;
import io.netty.channel.socket.ServerSocketChannelConfig;
import java.io.IOException;
import java.net.SocketAddress;
import java.nio.channels.AlreadyBoundException;

/**
 * Accepts {@link RdmaSocketChannel}s. They take the options of this channel's {@link
 * RdmaIoHandler}.
 */
public final class RdmaServerSocketChannel extends AbstractRdmaChannel
    implements ServerSocketChannel {
  private final ServerSocketChannelConfig config =
      new DefaultServerSocketChannelConfig(this, TcpOptions.forServer()) {
        @Override
        protected void autoReadCleared() {
          cancelRead();
        }
      };

  private volatile StreamListener listener;

  /** Creates one that is not bound. */
  public RdmaServerSocketChannel() {
    super(null);
  }

  @Override
  public ServerSocketChannelConfig config() {
    return config;
  }

  @Override
  public boolean isActive() {
    return isOpen() && listener != null;
  }

  @Override
  Selectable selectable() {
    return listener;
  }

  @Override
  protected void doBind(SocketAddress address) throws IOException {
    if (listener != null) {
      throw new AlreadyBoundException();
    }
    listener =
        StreamListener.open(
            checked(address), options().setBacklog(Math.max(1, config.getBacklog())));
    watch(0, true);
  }

  @Override
  @SuppressWarnings("deprecation") // Netty's own interfaces still give this handle.
  void handle(int ready) {
    RecvByteBufAllocator.Handle round = unsafe().recvBufAllocHandle();
    round.reset(config);
    IOException failure = null;
    try {
      for (StreamChannel accepted; isOpen() && (accepted = listener.accept()) != null; ) {
        round.incMessagesRead(1);
        isReadPending = false;
        pipeline().fireChannelRead(new RdmaSocketChannel(this, accepted));
        if (!round.continueReading()) {
          break;
        }
      }
    } catch (IOException thrown) {
      failure = thrown;
    }
    round.readComplete();
    pipeline().fireChannelReadComplete();
    if (failure != null) {
      pipeline().fireExceptionCaught(failure);
    }
    stopReadingUnlessAsked();
  }

  @Override
  void release() {
    if (listener != null) {
      listener.close();
    }
  }

  @Override
  protected SocketAddress localAddress0() {
    return listener == null ? null : listener.getLocalAddress();
  }

  @Override
  protected SocketAddress remoteAddress0() {
    return null;
  }

  @Override
  protected Object filterOutboundMessage(Object message) {
    throw new UnsupportedOperationException("a server channel cannot be written to");
  }

  @Override
  protected void doWrite(ChannelOutboundBuffer buffer) {
    throw new UnsupportedOperationException("a server channel cannot be written to");
  }

  @Override
  protected AbstractUnsafe newUnsafe() {
    return new RdmaUnsafe() {
      @Override
      public void connect(SocketAddress remote, SocketAddress local, ChannelPromise promise) {
        safeSetFailure(
            promise, new UnsupportedOperationException("a server channel cannot connect"));
      }
    };
  }
}
