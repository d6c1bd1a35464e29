package io.ferroverbs.stream;

import io.ferroverbs.internal.Handle;
import java.io.IOException;
import java.nio.channels.Channel;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.IllegalBlockingModeException;

/**
 * A stream or a listener. It blocks until it is told not to, or is registered with a {@link
 * StreamSelector}.
 */
public abstract sealed class Selectable implements Channel permits StreamChannel, StreamListener {
  final Handle handle;
  final Waits waits;

  /** Guards the two below, and is taken before a selector's. */
  private final Object registrationLock = new Object();

  private Seats.Seat<?> seat;
  private volatile boolean blocking = true;

  Selectable(long value) {
    handle = new Handle(value);
    waits = new Waits(handle);
  }

  /**
   * Sets whether calls wait. If not, a read or a write gives zero and an accept null.
   *
   * @throws IllegalBlockingModeException if it is to block, and is registered
   */
  public final void configureBlocking(boolean block) throws IOException {
    synchronized (registrationLock) {
      requireOpen();
      if (block && seat != null) {
        throw new IllegalBlockingModeException();
      }
      blocking = block;
    }
    waits.dismiss();
  }

  /** Tells whether calls wait. */
  public final boolean isBlocking() {
    return blocking;
  }

  @Override
  public boolean isOpen() {
    return !handle.isClosed();
  }

  final void requireOpen() throws ClosedChannelException {
    if (!isOpen()) {
      throw new ClosedChannelException();
    }
  }

  /** Changes its seat, or gives it one or none. */
  final void reseat(Reseating change) throws IOException {
    synchronized (registrationLock) {
      Seats.Seat<?> before = seat;
      seat = change.from(before);
      if (before == null && seat != null) {
        blocking = false;
        waits.release();
      }
    }
  }

  interface Reseating {
    Seats.Seat<?> from(Seats.Seat<?> seat) throws IOException;
  }

  final void release() {
    synchronized (registrationLock) {
      handle.close();
      if (seat != null) {
        seat.vacate();
        seat = null;
      }
    }
    waits.release();
  }
}
