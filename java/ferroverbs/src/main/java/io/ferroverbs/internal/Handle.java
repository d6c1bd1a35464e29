package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.lang.ref.Reference;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BooleanSupplier;

/** Owns one native object, and releases it on close or once this is unreachable. */
public final class Handle {
  /** A native call with a result. */
  public interface Call<T> {
    T on(long handle) throws VerbsException;
  }

  /** A native call with none. */
  public interface Action {
    void on(long handle) throws VerbsException;
  }

  private static final BooleanSupplier AT_ONCE = () -> true;

  /** Keeps, for good, the buffers that an adapter has failed to let go of. */
  private static final Queue<Runnable> STILL_IN_USE = new ConcurrentLinkedQueue<>();

  private final long value;
  private final long slot;
  private final Reaper.Ticket release;
  private volatile boolean closed;

  public Handle(long value) {
    this(value, () -> {});
  }

  /** {@code afterRelease} must not refer to the owner, which could then never be collected. */
  public Handle(long value, Runnable afterRelease) {
    this(value, AT_ONCE, afterRelease);
  }

  /**
   * For an object whose release could block. If this is collected, {@code windDown} is called until
   * it tells that the release will not.
   */
  public Handle(long value, BooleanSupplier windDown, Runnable afterRelease) {
    this(value, true, windDown, afterRelease);
  }

  private Handle(long value, boolean isCloseable, BooleanSupplier windDown, Runnable afterRelease) {
    this.value = value;
    slot = FastPath.slotOf(value);
    Runnable job =
        () -> {
          if (NativeRuntime.release(value)) {
            afterRelease.run();
          } else {
            STILL_IN_USE.add(afterRelease);
          }
        };
    release = new Reaper.Ticket(this, isCloseable, windDown, job);
    Reaper.rouse();
  }

  /** For an object that programs are not asked to close, and which so keeps no thread running. */
  public static Handle passive(long value) {
    return new Handle(value, false, AT_ONCE, () -> {});
  }

  /** Releases a native object once {@code user} is unreachable, and no sooner. */
  public static void releaseAfter(Object user, long value) {
    new Reaper.Ticket(user, false, AT_ONCE, () -> NativeRuntime.release(value));
    Reaper.rouse();
  }

  /** Runs a short job after the collector has next run. */
  public static void afterCollection(Runnable job) {
    new Reaper.Ticket(new Object(), false, AT_ONCE, job);
  }

  /** The caller must keep this reachable while it uses the number, or may find it closed. */
  public long value() {
    return value;
  }

  /** Returns what {@link FastPath} takes beside the number. */
  public long slot() {
    return slot;
  }

  public <T> T call(Call<T> call) throws VerbsException {
    try {
      return call.on(value);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  public void run(Action action) throws VerbsException {
    try {
      action.on(value);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  public boolean isClosed() {
    return closed;
  }

  public void requireOpen(String verb, String what) throws VerbsException {
    if (closed) {
      throw Checks.closed(verb, what);
    }
  }

  /** Synchronized, so that the loser of a race also returns only after the release. */
  public synchronized void close() {
    closed = true;
    release.run();
  }
}
