package io.ferroverbs.netty;

import io.ferroverbs.netty.RdmaIoHandle.Ready;
import io.ferroverbs.stream.StreamOptions;
import io.ferroverbs.stream.StreamSelector;
import io.netty.channel.ChannelException;
import io.netty.channel.IoHandle;
import io.netty.channel.IoHandler;
import io.netty.channel.IoHandlerContext;
import io.netty.channel.IoHandlerFactory;
import io.netty.channel.IoOps;
import io.netty.channel.IoRegistration;
import io.netty.util.concurrent.ThreadAwareExecutor;
import io.netty.util.internal.logging.InternalLogger;
import io.netty.util.internal.logging.InternalLoggerFactory;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.ObjIntConsumer;

/**
 * Serves an event loop's RDMA channels, on whatever devices they are. One native call finds all
 * that are ready. It spins for a moment while that has been paying, and then sleeps.
 */
public final class RdmaIoHandler implements IoHandler {
  private static final InternalLogger LOGGER =
      InternalLoggerFactory.getInstance(RdmaIoHandler.class);

  private final ThreadAwareExecutor executor;
  private final StreamOptions options;
  private final StreamSelector<Registration> selector;
  private final Set<Registration> registrations = new HashSet<>();
  private final ObjIntConsumer<Registration> dispatch = this::dispatch;

  /** Whether a task from another thread must wake the selector. */
  private final AtomicBoolean mayBlock = new AtomicBoolean();

  private IoHandlerContext timed;

  private RdmaIoHandler(ThreadAwareExecutor executor, StreamOptions options) {
    this.executor = executor;
    this.options = options;
    try {
      selector = StreamSelector.open();
    } catch (IOException failure) {
      throw new ChannelException("the event loop could not open its selector", failure);
    }
  }

  /** Returns a factory whose channels have a device chosen for each connection, and no secret. */
  public static IoHandlerFactory newFactory() {
    return newFactory(new StreamOptions());
  }

  /**
   * Returns a factory whose channels connect and listen with a copy of these options. A channel's
   * {@code CONNECT_TIMEOUT_MILLIS} and {@code SO_BACKLOG} take the place of their timeout and
   * backlog.
   */
  public static IoHandlerFactory newFactory(StreamOptions options) {
    Rdma.ensureAvailability();
    StreamOptions own = new StreamOptions(options);
    return new IoHandlerFactory() {
      @Override
      public IoHandler newHandler(ThreadAwareExecutor executor) {
        return new RdmaIoHandler(executor, own);
      }

      @Override
      public boolean isChangingThreadSupported() {
        return true;
      }
    };
  }

  @Override
  public int run(IoHandlerContext context) {
    timed = context.shouldReportActiveIoTime() ? context : null;
    try {
      // The flag comes first, so that a task which canBlock has missed sees it.
      mayBlock.set(true);
      if (!context.canBlock()) {
        mayBlock.setPlain(false);
        return selector.select(dispatch, Duration.ZERO);
      }
      // An interrupt that a handler has left would end every wait.
      Thread.interrupted();
      return selector.select(dispatch, Duration.ofNanos(context.delayNanos(System.nanoTime())));
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    } finally {
      mayBlock.setPlain(false);
    }
  }

  private void dispatch(Registration registration, int ready) {
    mayBlock.setPlain(false);
    long start = timed == null ? 0 : System.nanoTime();
    try {
      registration.handle.handle(registration, Ready.of(ready));
    } catch (RuntimeException | Error thrown) {
      LOGGER.warn("A channel has failed unexpectedly, and is closed", thrown);
      registration.handle.close();
    }
    if (timed != null) {
      timed.reportActiveIoTime(System.nanoTime() - start);
    }
  }

  @Override
  public void wakeup() {
    if (!executor.isExecutorThread(Thread.currentThread()) && mayBlock.getAndSet(false)) {
      selector.wakeup();
    }
  }

  @Override
  public boolean isCompatible(Class<? extends IoHandle> handleType) {
    return RdmaIoHandle.class.isAssignableFrom(handleType);
  }

  @Override
  public IoRegistration register(IoHandle handle) {
    if (!(handle instanceof RdmaIoHandle own)) {
      throw new IllegalArgumentException(
          handle.getClass().getName() + " is not an RDMA channel's handle");
    }
    Registration registration = new Registration(own);
    registrations.add(registration);
    own.registered();
    return registration;
  }

  @Override
  public void prepareToDestroy() {
    List.copyOf(registrations).forEach(registration -> registration.handle.close());
  }

  @Override
  public void destroy() {
    try {
      selector.close();
    } catch (IOException failure) {
      LOGGER.warn("The event loop could not close its selector", failure);
    }
  }

  /** Only the event loop uses it. Its attachment is a copy of the options. */
  private final class Registration implements IoRegistration {
    private final RdmaIoHandle handle;

    Registration(RdmaIoHandle handle) {
      this.handle = handle;
    }

    @Override
    @SuppressWarnings("unchecked") // The interface leaves the type to the caller.
    public <T> T attachment() {
      return (T) new StreamOptions(options);
    }

    @Override
    public long submit(IoOps interest) {
      try {
        selector.register(handle.selectable(), ((Ready) interest).bits(), this);
        return ((Ready) interest).bits();
      } catch (IOException failure) {
        throw new ChannelException(failure);
      }
    }

    @Override
    public boolean isValid() {
      return registrations.contains(this);
    }

    @Override
    public boolean cancel() {
      if (!registrations.remove(this)) {
        return false;
      }
      try {
        if (handle.selectable() != null) {
          selector.deregister(handle.selectable());
        }
      } catch (IOException failure) {
        LOGGER.warn("A channel could not leave its event loop", failure);
      }
      handle.unregistered();
      return true;
    }
  }
}
