package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Channel;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastStreams;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.InterruptHook;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeStreams;
import io.ferroverbs.internal.Threads;
import java.io.Closeable;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.lang.ref.Reference;
import java.nio.channels.ClosedSelectorException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.ObjIntConsumer;

/**
 * Waits until any of its streams and listeners is ready, on whatever devices they are.
 *
 * <p>A member is reported for as long as it is ready, and leaves when it is closed. One thread
 * selects at a time, and any may call the other methods.
 *
 * @param <T> what the program attaches to each member
 */
public final class StreamSelector<T> implements Closeable {
  /** A read or an accept would not block. */
  public static final int READ = Abi.READY_READ;

  /**
   * A write would not block. A stream that is connecting has this once it has connected or failed.
   */
  public static final int WRITE = Abi.READY_WRITE;

  /** The input has ended, and all of it has been read. */
  public static final int END = Abi.READY_END;

  /** The connection has failed. What arrived before can still be read. */
  public static final int FAILED = Abi.READY_FAILED;

  private static final int EVENT_BYTES = 2 * Long.BYTES;

  private final Handle handle;
  private final Seats<T> seats = new Seats<>();
  private final InterruptHook hook = new InterruptHook(this::wakeup);
  private final AtomicBoolean isSelecting = new AtomicBoolean();

  private volatile boolean isClosed;

  // These two are the selecting thread's.
  private Block events;
  private int capacity;

  /** What virtual threads park on. It is guarded by this object's monitor. */
  private Channel channel;

  private StreamSelector(long value) {
    handle = new Handle(value);
  }

  /** Opens one with no member. */
  public static <T> StreamSelector<T> open() throws IOException {
    Library.require();
    return new StreamSelector<>(NativeStreams.createSelector());
  }

  /**
   * Adds a member, which then no longer blocks, or changes its interest and attachment.
   *
   * @param interest any of {@link #READ}, {@link #WRITE}, {@link #END} and {@link #FAILED}
   * @throws IllegalStateException if it is registered with another selector
   */
  public void register(Selectable member, int interest, T attachment) throws IOException {
    Checks.within("the interest", interest, 0, READ | WRITE | END | FAILED);
    Checks.given("the member", member).reseat(seat -> seat(member, seat, interest, attachment));
  }

  private Seats.Seat<T> seat(Selectable member, Seats.Seat<?> present, int interest, T attachment)
      throws IOException {
    if (present != null && present.owner != seats) {
      throw new IllegalStateException("it is registered with another selector");
    }
    Seats.Seat<T> seat = present == null ? seats.add(member) : seats.find(present.token);
    if (seat == null) {
      throw new ClosedSelectorException();
    }
    seat.attachment = attachment;
    try {
      handle.run(own -> NativeStreams.register(own, member.handle.value(), seat.token, interest));
      return seat;
    } catch (VerbsException failure) {
      if (present == null) {
        seat.vacate();
      }
      throw Failures.of(failure);
    }
  }

  /** Removes a member, if it is one. It may then block again. */
  public void deregister(Selectable member) throws IOException {
    Checks.given("the member", member)
        .reseat(
            seat -> {
              if (seat == null || seat.owner != seats) {
                return seat;
              }
              handle.run(own -> NativeStreams.deregister(own, member.handle.value()));
              seat.vacate();
              return null;
            });
  }

  /** As {@link #select(ObjIntConsumer, Duration)}, with no limit. */
  public int select(ObjIntConsumer<? super T> action) throws IOException {
    return select(action, Deadline.NEVER);
  }

  /**
   * Waits until any member is ready, and gives the action each one's attachment and that part of
   * its interest which holds. A {@link #wakeup}, an interrupt or a close ends the wait early.
   *
   * @return how many members there were
   * @throws IllegalStateException if a selection is under way
   */
  public int select(ObjIntConsumer<? super T> action, Duration timeout) throws IOException {
    return select(action, Deadline.nanos(timeout));
  }

  private int select(ObjIntConsumer<? super T> action, long nanos) throws IOException {
    Checks.given("the action", action);
    if (isClosed) {
      throw new ClosedSelectorException();
    } else if (!isSelecting.compareAndSet(false, true)) {
      throw new IllegalStateException("a selection is under way");
    }
    try {
      int count = collect(nanos);
      int told = 0;
      for (int at = 0; at < count * EVENT_BYTES; at += EVENT_BYTES) {
        // An earlier action may have closed it.
        Seats.Seat<T> seat = seats.find(events.getLong(at));
        if (seat != null) {
          told++;
          action.accept(seat.attachment, (int) events.getLong(at + Long.BYTES));
        }
      }
      return told;
    } finally {
      isSelecting.setRelease(false);
    }
  }

  private int collect(long nanos) throws IOException {
    if (capacity < seats.capacity()) {
      int most = seats.capacity();
      events = Block.allocate((long) most * EVENT_BYTES);
      capacity = most;
    }
    try {
      if (nanos == 0) {
        return poll(0, false);
      } else if (Threads.isVirtual()) {
        return park(Deadline.after(nanos));
      }
      try {
        hook.enter();
        return poll(nanos, false);
      } finally {
        hook.leave();
      }
    } catch (InterruptedIOException interrupt) {
      return 0;
    } catch (VerbsException failure) {
      if (isClosed) {
        return 0;
      }
      throw failure;
    }
  }

  private int poll(long nanos, boolean willPark) throws VerbsException {
    try {
      return (int)
          Checks.succeeded(
              FastStreams.select(handle.value(), nanos, willPark, events.address(), capacity));
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private int park(Deadline deadline) throws IOException {
    Integer count =
        channel()
            .await(
                deadline.millisLeft(),
                unused -> {
                  int polled = poll(0, true);
                  return polled == Abi.WOULD_BLOCK ? null : polled;
                });
    return count == null ? 0 : count;
  }

  private synchronized Channel channel() throws VerbsException {
    if (channel == null) {
      channel = new Channel(handle.call(NativeStreams::selectorChannel));
    }
    return channel;
  }

  /** Ends the wait that is under way, or else the next. */
  public void wakeup() {
    NativeStreams.wake(handle.value());
  }

  /** Deregisters its members, which stay open, and ends a wait. */
  @Override
  public void close() throws IOException {
    try {
      for (Selectable member : seats.close()) {
        deregister(member);
      }
    } finally {
      release();
    }
  }

  private synchronized void release() {
    // The flag comes first, or the woken thread could sleep again with nobody left to wake it.
    isClosed = true;
    wakeup();
    handle.close();
    if (channel != null) {
      channel.close();
    }
  }
}
