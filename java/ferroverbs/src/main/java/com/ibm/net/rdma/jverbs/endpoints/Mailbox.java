package com.ibm.net.rdma.jverbs.endpoints;

import io.ferroverbs.internal.Checks;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/** Passes things from the connection thread to threads that wait for them, until it is closed. */
final class Mailbox<T> {
  private final String owner;
  private final ReentrantLock lock = new ReentrantLock();
  private final Condition changed = lock.newCondition();
  private final Deque<T> waiting = new ArrayDeque<>();
  private boolean closed;

  Mailbox(String owner) {
    this.owner = owner;
  }

  /** Returns false if it is closed. */
  boolean put(T item) {
    lock.lock();
    try {
      changed.signalAll();
      return !closed && waiting.add(item);
    } finally {
      lock.unlock();
    }
  }

  /** Returns null if nothing comes in time. */
  T take(String verb, long nanos) throws IOException {
    lock.lock();
    try {
      for (long left = nanos; waiting.isEmpty() && !closed && left > 0; ) {
        left = changed.awaitNanos(left);
      }
      if (closed) {
        throw Checks.closed(verb, owner);
      }
      return waiting.poll();
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException(verb + " was interrupted");
    } finally {
      lock.unlock();
    }
  }

  /** Ends every wait, and returns what nobody took. */
  List<T> close() {
    lock.lock();
    try {
      closed = true;
      changed.signalAll();
      List<T> left = List.copyOf(waiting);
      waiting.clear();
      return left;
    } finally {
      lock.unlock();
    }
  }
}
