package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Channel;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeStreams;
import io.ferroverbs.internal.Threads;
import java.io.IOException;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The threads that block on one stream or listener. One of them sleeps on its descriptors, and the
 * others look again whenever that one wakes.
 */
final class Waits {
  private final Handle member;
  private final ReentrantLock lock = new ReentrantLock();
  private final Condition sleeperWoke = lock.newCondition();

  // Both are guarded by the lock.
  private Channel channel;
  private boolean hasSleeper;

  Waits(Handle member) {
    this.member = member;
  }

  /** Returns once there is reason to try again, or false if time is up. */
  boolean await(int interest, Deadline deadline) throws IOException {
    if (Thread.currentThread().isInterrupted()) {
      throw Failures.interrupted();
    } else if (deadline.nanosLeft() == 0) {
      return false;
    }
    try {
      if (Threads.isVirtual() || !NativeStreams.poll(member.value(), interest, true)) {
        block(interest, deadline);
      }
    } catch (InterruptedException interrupt) {
      throw Failures.interrupted();
    } catch (VerbsException failure) {
      // It has been closed or registered meanwhile, which the next try finds out.
      if (failure.getKind() != VerbsException.Kind.CLOSED
          && failure.getKind() != VerbsException.Kind.WRONG_STATE) {
        throw Failures.of(failure);
      }
    }
    return true;
  }

  private void block(int interest, Deadline deadline) throws IOException, InterruptedException {
    Channel own;
    lock.lock();
    try {
      if (hasSleeper) {
        if (!NativeStreams.poll(member.value(), interest, false)) {
          sleeperWoke.awaitNanos(deadline.nanosLeft());
        }
        return;
      } else if (channel == null) {
        channel = new Channel(NativeStreams.channel(member.value()));
      }
      own = channel;
      hasSleeper = true;
    } finally {
      lock.unlock();
    }
    try {
      own.await(
          deadline.millisLeft(),
          unused -> NativeStreams.arm(member.value(), interest) ? null : own);
    } finally {
      lock.lock();
      hasSleeper = false;
      sleeperWoke.signalAll();
      lock.unlock();
    }
  }

  /** Ends the waits, for a member that no longer blocks. */
  void dismiss() {
    lock.lock();
    try {
      if (channel != null) {
        channel.wakeup();
      }
    } finally {
      lock.unlock();
    }
  }

  /** As that, and lets go of the descriptors, which the member no longer notifies. */
  void release() {
    lock.lock();
    try {
      if (channel != null) {
        channel.close();
        channel = null;
      }
    } finally {
      lock.unlock();
    }
  }
}
