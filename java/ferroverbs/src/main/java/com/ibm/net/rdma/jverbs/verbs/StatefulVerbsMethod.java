package com.ibm.net.rdma.jverbs.verbs;

/**
 * A verb with its arguments, which can run any number of times. Preparing it has no effect.
 *
 * @param <T> the implementing class, so that calls can be chained
 */
public interface StatefulVerbsMethod<T> {
  /** Runs the verb. After {@link #free} it does nothing, which counts as a failure. */
  T execute();

  /** Ends the call's use, without undoing what it did. This is optional, and may be repeated. */
  T free();

  /** Tells whether the latest execution succeeded. */
  boolean isSuccess();

  /** Tells whether the call can still run: it is not freed, and its resource is open. */
  boolean isValid();
}
