package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.spi.AbstractSelectableChannel;
import java.nio.channels.spi.AbstractSelector;
import java.util.ArrayDeque;
import java.util.Set;

/**
 * Lets a platform thread wait in native code until it is woken or interrupted.
 *
 * <p>It is a selector only because {@link #begin} is the one public hook on an interrupt that does
 * not close anything.
 */
final class Sleeper extends AbstractSelector {
  /** Each one kept holds a descriptor. */
  private static final int MOST_IDLE = 16;

  private static final ArrayDeque<Sleeper> IDLE = new ArrayDeque<>(MOST_IDLE);

  private final long waker;

  private Sleeper() throws VerbsException {
    super(null);
    waker = NativeWaits.createWaker();
  }

  /** Returns null if the process has no descriptor left for one. */
  static Sleeper borrow() {
    synchronized (IDLE) {
      try {
        return IDLE.isEmpty() ? new Sleeper() : IDLE.pop();
      } catch (VerbsException exhausted) {
        return null;
      }
    }
  }

  void giveBack() {
    synchronized (IDLE) {
      if (IDLE.size() < MOST_IDLE) {
        IDLE.push(this);
        return;
      }
    }
    implCloseSelector();
  }

  /** May return early for no reason. A negative time is no limit. */
  void sleep(long channel, long nanos) throws VerbsException {
    try {
      begin();
      NativeWaits.sleep(channel, waker, nanos);
    } finally {
      end();
    }
  }

  @Override
  public Selector wakeup() {
    NativeWaits.wake(waker);
    return this;
  }

  @Override
  protected void implCloseSelector() {
    NativeRuntime.release(waker);
  }

  @Override
  protected SelectionKey register(
      AbstractSelectableChannel channel, int operations, Object attached) {
    throw new UnsupportedOperationException();
  }

  @Override
  public Set<SelectionKey> keys() {
    return Set.of();
  }

  @Override
  public Set<SelectionKey> selectedKeys() {
    return Set.of();
  }

  @Override
  public int selectNow() {
    throw new UnsupportedOperationException();
  }

  @Override
  public int select(long timeout) {
    throw new UnsupportedOperationException();
  }

  @Override
  public int select() {
    throw new UnsupportedOperationException();
  }
}
