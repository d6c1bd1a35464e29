package io.ferroverbs.netty;

import static io.ferroverbs.stream.StreamSelector.READ;

import io.ferroverbs.netty.RdmaIoHandle.Ready;
import io.ferroverbs.stream.Selectable;
import io.ferroverbs.stream.StreamOptions;
import io.netty.channel.AbstractChannel;
import io.netty.channel.Channel;
import io.netty.channel.ChannelMetadata;
import io.netty.channel.ChannelPromise;
import io.netty.channel.EventLoop;
import io.netty.channel.IoEvent;
import io.netty.channel.IoEventLoop;
import io.netty.channel.IoRegistration;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.channels.UnresolvedAddressException;
import java.nio.channels.UnsupportedAddressTypeException;

/** A channel's place on its event loop, and what it has that loop watch for. */
abstract class AbstractRdmaChannel extends AbstractChannel {
  private static final ChannelMetadata METADATA = new ChannelMetadata(false, 16);
  private static final int NOT_SUBMITTED = -1;

  /** Whether a read was asked for, and has brought nothing yet. */
  boolean isReadPending;

  private volatile boolean isClosed;
  private IoRegistration registration;
  private int interest;
  private int submitted = NOT_SUBMITTED;

  AbstractRdmaChannel(Channel parent) {
    super(parent);
  }

  /** As that of {@link RdmaIoHandle}. */
  abstract Selectable selectable();

  abstract void handle(int ready);

  /** Lets go of what it has below Netty. It is called once. */
  abstract void release();

  static InetSocketAddress checked(SocketAddress address) {
    if (!(address instanceof InetSocketAddress socket)) {
      throw new UnsupportedAddressTypeException();
    } else if (socket.isUnresolved()) {
      throw new UnresolvedAddressException();
    }
    return socket;
  }

  /** Returns a copy of its event loop's. */
  final StreamOptions options() {
    return registration.attachment();
  }

  final boolean isWatching(int bits) {
    return (interest & bits) != 0;
  }

  final void watch(int bits, boolean isWanted) {
    interest = isWanted ? interest | bits : interest & ~bits;
    if (interest != submitted && registration != null && selectable() != null && !isClosed) {
      registration.submit(Ready.of(interest));
      submitted = interest;
    }
  }

  /** Ends a round of reads. */
  final void stopReadingUnlessAsked() {
    if (!isReadPending && !config().isAutoRead()) {
      watch(READ, false);
    }
  }

  /** Auto-read has been switched off, on any thread. */
  final void cancelRead() {
    if (isRegistered() && !eventLoop().inEventLoop()) {
      eventLoop().execute(this::cancelRead);
    } else {
      isReadPending = false;
      stopReadingUnlessAsked();
    }
  }

  @Override
  public boolean isOpen() {
    return !isClosed;
  }

  @Override
  public ChannelMetadata metadata() {
    return METADATA;
  }

  @Override
  public InetSocketAddress localAddress() {
    return (InetSocketAddress) super.localAddress();
  }

  @Override
  public InetSocketAddress remoteAddress() {
    return (InetSocketAddress) super.remoteAddress();
  }

  @Override
  protected boolean isCompatible(EventLoop loop) {
    return loop instanceof IoEventLoop io && io.isCompatible(RdmaIoHandle.class);
  }

  @Override
  protected void doRegister(ChannelPromise promise) {
    ((IoEventLoop) eventLoop())
        .register((RdmaIoHandle) unsafe())
        .addListener(
            registered -> {
              try {
                registration = (IoRegistration) registered.syncUninterruptibly().getNow();
                submitted = NOT_SUBMITTED;
                watch(0, true);
              } catch (RuntimeException failure) {
                doDeregister();
                promise.setFailure(failure);
                return;
              }
              promise.setSuccess();
            });
  }

  @Override
  protected void doDeregister() {
    if (registration != null) {
      registration.cancel();
      registration = null;
    }
  }

  @Override
  protected void doBeginRead() {
    isReadPending = true;
    watch(READ, true);
  }

  @Override
  protected void doDisconnect() {
    doClose();
  }

  @Override
  protected void doClose() {
    if (!isClosed) {
      isClosed = true;
      release();
    }
  }

  abstract class RdmaUnsafe extends AbstractUnsafe implements RdmaIoHandle {
    @Override
    public Selectable selectable() {
      return AbstractRdmaChannel.this.selectable();
    }

    @Override
    public void handle(IoRegistration own, IoEvent event) {
      AbstractRdmaChannel.this.handle(((Ready) event).bits());
    }

    @Override
    public void close() {
      close(voidPromise());
    }
  }
}
