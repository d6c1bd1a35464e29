package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;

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

  private static final Cleaner CLEANER = Cleaner.create();

  private final long value;
  private final Cleaner.Cleanable release;
  private volatile boolean closed;

  public Handle(long value) {
    this(value, () -> {});
  }

  /** {@code afterRelease} must not refer to the owner, which could then never be collected. */
  public Handle(long value, Runnable afterRelease) {
    this.value = value;
    release =
        CLEANER.register(
            this,
            () -> {
              NativeRuntime.release(value);
              afterRelease.run();
            });
  }

  /** Releases a native object once {@code user} is unreachable, and no sooner. */
  public static void releaseAfter(Object user, long value) {
    CLEANER.register(user, () -> NativeRuntime.release(value));
  }

  /** Runs a short job after the collector has next run. */
  static void afterCollection(Runnable job) {
    CLEANER.register(new Object(), job);
  }

  /** The caller must keep this reachable while it uses the number, or may find it closed. */
  public long value() {
    return value;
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
    release.clean();
  }
}
