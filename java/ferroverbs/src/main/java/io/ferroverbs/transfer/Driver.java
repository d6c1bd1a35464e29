package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastTransfers;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeRequests;
import io.ferroverbs.internal.NativeRuntime;
import io.ferroverbs.internal.NativeServing;
import io.ferroverbs.internal.NativeWorkers;
import java.io.IOException;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;

/**
 * Hands a native worker's outcomes to their requests, and its wake-ups to their threads.
 *
 * <p>The one lock is the native worker's. Whichever thread has driven it comes back with the
 * reports of all, and hands them on before it does anything else.
 */
final class Driver {
  /** A native call that needs an exchange. */
  interface Call<T> {
    T with(Exchange exchange) throws IOException;
  }

  final Slots slots = new Slots();
  final Handle handle;
  final Peers peers;
  final Waits waits;

  private final DueRequests due = new DueRequests();

  /** Whether each request has had its outcome, or will from a thread that is running. */
  private final AtomicBoolean isDrained = new AtomicBoolean();

  /** The requests that were done at their start, for the next progress to count. */
  private final AtomicInteger finishedAtOnce = new AtomicInteger();

  /** As many as there have been threads in native calls at once. */
  private volatile Exchange[] exchanges;

  private final Judge judge;

  /** Whether a call has said that clients wait for the hook, which has not been run since. */
  private volatile boolean hasApplicants;

  Driver(Worker worker, long value, Admission hook) {
    judge = new Judge(hook);
    peers = new Peers(worker);
    waits = new Waits(this, value);
    handle = new Handle(value, () -> windDown(value), unless(isDrained, slots.memoryKeeper()));
    // A sleeper keeps one.
    exchanges = new Exchange[] {new Exchange(peers), new Exchange(peers)};
  }

  private static Runnable unless(AtomicBoolean flag, Runnable job) {
    return () -> {
      if (!flag.get()) {
        job.run();
      }
    };
  }

  /** Takes a collected worker's close a step further, and tells whether that is over. */
  private static boolean windDown(long worker) {
    try {
      return NativeWorkers.tryClose(worker);
    } catch (VerbsException closed) {
      return true;
    }
  }

  /** Valid while an exchange is borrowed, as giving that back keeps this reachable. */
  long handle() {
    return handle.value();
  }

  Exchange borrow() {
    for (Exchange[] known = exchanges; ; known = grow(known)) {
      for (Exchange exchange : known) {
        if (exchange.tryBorrow()) {
          return exchange;
        }
      }
    }
  }

  private synchronized Exchange[] grow(Exchange[] known) {
    if (exchanges == known) {
      try {
        Exchange[] grown = Arrays.copyOf(known, known.length + 1);
        grown[known.length] = new Exchange(peers);
        exchanges = grown;
      } catch (OutOfMemoryError full) {
        // A follower must be able to say that it is back. One of the others is soon free.
      }
    }
    return exchanges;
  }

  <T> T exchange(Call<T> call) throws IOException {
    Exchange exchange = borrow();
    try {
      return call.with(exchange);
    } finally {
      exchange.giveBack();
    }
  }

  void noteFinishedAtOnce() {
    finishedAtOnce.incrementAndGet();
  }

  int forgetFinishedAtOnce() {
    return finishedAtOnce.get() == 0 ? 0 : finishedAtOnce.getAndSet(0);
  }

  /** Returns how many requests have finished. */
  int progress() throws VerbsException {
    int count = collect(Abi.COLLECT_PROGRESS);
    Checks.succeeded(count);
    return count + forgetFinishedAtOnce();
  }

  /** Returns whether any request has finished. A closed worker has none. */
  boolean tryProgress() {
    return collect(Abi.COLLECT_PROGRESS) > 0;
  }

  /** Returns how many outcomes there were, or {@link Abi#FAILED}. */
  private int collect(int what) {
    int count;
    boolean hasFollowers;
    Exchange exchange = borrow();
    try {
      if (FastTransfers.collect(handle(), what, exchange.address()) == Abi.FAILED) {
        return Abi.FAILED;
      }
      hasFollowers = exchange.header.getLong(Abi.HEADER_HAS_FOLLOWERS) != 0;
      count =
          handOn(exchange, what == Abi.COLLECT_RELIEF ? Abi.COLLECT_TOKENS : Abi.COLLECT_REPORTS);
    } finally {
      exchange.giveBack();
    }
    if (what != Abi.COLLECT_RELIEF) {
      announce(hasFollowers);
    }
    return count;
  }

  /** Hands on what a call has brought, and any {@code more}. Returns the number of outcomes. */
  int handOn(Exchange exchange, int more) {
    int count = 0;
    do {
      count += finish(exchange);
      if (exchange.header.getLong(Abi.HEADER_HAS_APPLICANTS) != 0) {
        hasApplicants = true;
      }
      int tokens = (int) exchange.header.getLong(Abi.HEADER_TOKENS);
      for (int at = Abi.EXCHANGE_TOKENS; tokens > 0; tokens--, at += Long.BYTES) {
        // A thread that has given up may have passed its slot on.
        if (slots.at(exchange.header.getLong(at)).owner() instanceof Thread thread) {
          LockSupport.unpark(thread);
        }
      }
    } while (exchange.hasMore()
        && FastTransfers.collect(handle(), more, exchange.address()) != Abi.FAILED);
    return count;
  }

  private int finish(Exchange exchange) {
    int count = exchange.outcomes();
    Lifecycle first = null;
    Lifecycle last = null;
    for (int at = 0; at < count * Abi.FINISHED_BYTES; at += Abi.FINISHED_BYTES) {
      Slots.Slot slot = slots.at(exchange.body.getLong(at + Abi.FINISHED_SLOT));
      Lifecycle request = (Lifecycle) slot.owner();
      slot.free();
      if (request.finish(exchange, at)) {
        continue;
      } else if (first == null) {
        first = request;
      } else {
        last.nextDue = request;
      }
      last = request;
    }
    if (first != null) {
      due.add(first, last);
    }
    return count;
  }

  boolean hasDue() {
    return !due.isEmpty() || hasApplicants;
  }

  /** Runs the listeners, completes the futures and judges the clients that are due. */
  void announce(boolean mayHaveFollowers) {
    if (hasDue()) {
      // However long those take, the threads that wait must not.
      if (mayHaveFollowers) {
        collect(Abi.COLLECT_RELIEF);
      }
      due.announce();
      if (hasApplicants) {
        hasApplicants = false;
        NativeServing.judge(handle(), judge);
        Reference.reachabilityFence(this);
      }
    }
  }

  /** Returns once every request that has ended natively shows as done. */
  void settle() {
    settle(true);
  }

  /** As {@link #settle()}, for a caller that has just learnt whether any report is left to take. */
  void settle(boolean hasReports) {
    if (hasReports) {
      collect(Abi.COLLECT_REPORTS);
    }
    for (Exchange exchange : exchanges) {
      exchange.awaitOutcomes();
    }
    announce(true);
  }

  /** After a call that has failed: returns true if that is because the worker is closed. */
  boolean isClosedOrThrow() throws VerbsException {
    if (!isDrained.get()) {
      NativeRuntime.throwLastFailure();
    }
    return true;
  }

  /** Returns a CANCEL constant of Abi. Unless it is too late, the request is done by then. */
  int cancel(long id) {
    int result = NativeRequests.cancel(handle(), id, true);
    settle();
    return result;
  }

  /** Cancels a request so that it has no outcome, and returns whether that could be done. */
  boolean withdraw(long id, Slots.Slot slot) {
    boolean isWithdrawn = NativeRequests.cancel(handle(), id, false) == Abi.CANCEL_DONE;
    if (isWithdrawn) {
      slot.free();
    }
    Reference.reachabilityFence(this);
    return isWithdrawn;
  }

  /** Takes a claimed message. Returns false, and asks for it, if it is not here whole. */
  boolean take(long claim, byte[] into) throws VerbsException {
    try {
      return NativeRequests.take(handle(), claim, into);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  void close(long nanos) throws IOException {
    NativeWorkers.startClose(handle(), nanos);
    waits.uninterruptibly(Abi.TOPIC_CLOSED, 0);
    settle();
    try {
      NativeWorkers.finishClose(handle());
    } finally {
      isDrained.set(true);
      peers.releaseAll();
      handle.close();
    }
  }
}
