package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Log;
import io.ferroverbs.internal.NativeRuntime;
import java.io.IOException;
import java.lang.System.Logger.Level;

/**
 * What the six prepared calls share. {@link #execute} throws no checked exception, so a call keeps
 * the cause of a failure, and logs its first one.
 *
 * <p>One thread at a time uses a call, though any thread may free it.
 *
 * @param <T> the concrete class, so that calls can be chained
 */
public abstract class PreparedCall<T extends PreparedCall<T>>
    implements StatefulVerbsMethod<T>, AutoCloseable {
  /** The resource that the call needs, which it also keeps from the collector. */
  final Handle target;

  /** The numbers in {@link #target}, one load nearer. */
  final long handle;

  final long slot;

  private volatile boolean freed;
  private boolean success;
  private boolean logged;
  private VerbsException failure;

  PreparedCall(Handle target) {
    this.target = target;
    handle = target.value();
    slot = target.slot();
  }

  @SuppressWarnings("unchecked")
  final T self() {
    return (T) this;
  }

  /** Starts an execution, and tells whether it may go on. */
  final boolean begin() {
    if (freed) {
      failAsFreed();
      return false;
    }
    return true;
  }

  final void failAsFreed() {
    fail(Checks.closed("execute", "the prepared call"));
  }

  final boolean isFreed() {
    return freed;
  }

  final void succeed() {
    success = true;
  }

  /** Ends an execution that failed. A null cause is one that {@link #getFailure} can work out. */
  final void fail(VerbsException cause) {
    success = false;
    failure = cause;
    if (!logged) {
      logged = true;
      String message = getClass().getSimpleName() + " failed. Only its first failure is logged";
      Log.LOGGER.log(Level.WARNING, message, getFailure());
    }
  }

  /** Ends an execution in which the fast path answered {@link Abi#FAILED}. */
  final void failNatively() {
    try {
      NativeRuntime.throwLastFailure();
      throw new AssertionError("a failure on the fast path leaves its cause");
    } catch (VerbsException cause) {
      fail(cause);
    }
  }

  /** Runs the verb, and throws the cause if it fails. */
  public final T executeOrThrow() throws IOException {
    // The caller gets the failure, so it needs no log line.
    boolean wasLogged = logged;
    logged = true;
    try {
      execute();
    } finally {
      logged = wasLogged;
    }
    if (!success) {
      throw getFailure();
    }
    return self();
  }

  /** Returns why the latest execution failed, or null if it did not. */
  public VerbsException getFailure() {
    return success ? null : failure;
  }

  @Override
  public final boolean isSuccess() {
    return success;
  }

  @Override
  public final boolean isValid() {
    return !freed && !target.isClosed();
  }

  @Override
  public final T free() {
    if (!freed) {
      freed = true;
      release();
    }
    return self();
  }

  /** Runs once the call counts as freed. */
  void release() {}

  /** Does what {@link #free} does. */
  @Override
  public final void close() {
    free();
  }
}
