package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastTransfers;
import io.ferroverbs.internal.NativeRequests;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** A request from each start to its outcome. Its starter, its reporter and its waiters may race. */
final class Lifecycle {
  private static final VarHandle STATE = field("state", long.class);
  private static final VarHandle FUTURE = field("future", Object.class);

  /** In place of a future: it is too late to make one, as the request is about to be done. */
  private static final Object SEALED = new Object();

  /** Null for a blocking call. */
  final Request request;

  Consumer<? super Request> listening;

  // The outcome.
  Peer peer;
  long tag;
  long length;
  long claim;
  VerbsException failure;

  private final Driver driver;

  /**
   * Zero if it is done, its slot's mark while it starts, and then its id. It publishes the rest.
   */
  private volatile long state;

  private volatile Object future;
  private Source source;
  private Slots.Slot slot;
  private long id;

  /** The next whose listener or future has yet to hear of its end. */
  Lifecycle nextDue;

  Lifecycle(Driver driver, Request request) {
    this.driver = driver;
    this.request = request;
  }

  private static VarHandle field(String name, Class<?> type) {
    try {
      return MethodHandles.lookup().findVarHandle(Lifecycle.class, name, type);
    } catch (ReflectiveOperationException impossible) {
      throw new AssertionError(impossible);
    }
  }

  void start(Order order, int job, Source with, long tag, int mode, long claim) throws IOException {
    Slots.Slot own = driver.slots.take(this);
    long mark = own.newMark();
    if (!STATE.compareAndSet(this, 0L, mark)) {
      own.free();
      throw new IllegalStateException("the request is not done. Wait for it, or make another");
    }
    long started = Abi.STARTED_SENT;
    Exchange exchange = null;
    try {
      FUTURE.set(this, null);
      listening = request == null ? null : request.listener();
      source = with;
      slot = own;
      exchange = driver.borrow();
      Block body = exchange.body;
      body.putLong(Abi.ORDER_SLOT, own.index);
      // A listener that ran within the start could start it again without end.
      body.putLong(Abi.ORDER_IS_PROMPT, listening == null ? 1 : 0);
      body.putLong(Abi.ORDER_TAG, tag);
      body.putLong(Abi.ORDER_MODE, mode);
      body.putLong(Abi.ORDER_CLAIM, claim);
      body.putLong(Abi.ORDER_LONGEST, Envelope.LONGEST);
      started = submit(order.write(body, job), with.peerHandle(), exchange.address());
      if (started == Abi.STARTED_SENT) {
        noteSent((Peer) with, tag, body.getLong(Abi.ORDER_LENGTH));
      } else if (started == Abi.STARTED_FINISHED) {
        read(exchange, 0);
        driver.noteFinishedAtOnce();
      }
    } finally {
      if (exchange != null) {
        exchange.giveBack();
      }
      if (started == Abi.STARTED_SENT || started == Abi.STARTED_FINISHED) {
        own.free();
        STATE.setRelease(this, 0L);
      } else {
        // Another thread may have taken its outcome by now.
        STATE.compareAndSet(this, mark, started);
      }
      Reference.reachabilityFence(with);
    }
  }

  private long submit(Object memory, long with, long exchange) throws VerbsException {
    if (memory instanceof byte[] array) {
      return NativeRequests.start(driver.handle(), with, exchange, array);
    } else if (memory instanceof ByteBuffer buffer) {
      slot.pin(buffer);
    } else if (memory instanceof Parts parts) {
      for (ByteBuffer buffer : parts.direct) {
        if (buffer != null) {
          slot.pin(buffer);
        }
      }
      return NativeRequests.startGathered(
          driver.handle(), with, exchange, parts.records, parts.arrays);
    }
    return Checks.succeeded(FastTransfers.start(driver.handle(), with, exchange));
  }

  private void noteSent(Peer to, long ownTag, long bytes) {
    id = 0;
    peer = to;
    tag = ownTag;
    length = bytes;
    failure = null;
    driver.noteFinishedAtOnce();
  }

  /**
   * Starts it and waits for it, as a request that nobody else knows of. Returns false after the
   * time, or throws after an interrupt, only if it has had no effect.
   */
  boolean call(Order order, int job, Source with, long ownTag, long nanos) throws IOException {
    start(order, job, with, ownTag, 0, 0);
    boolean isWithdrawn;
    try {
      awaitEnd(nanos);
    } finally {
      isWithdrawn = !isDone() && driver.withdraw(state, slot);
    }
    if (isWithdrawn) {
      Waits.throwIfInterrupted(nanos);
      return false;
    }
    awaitEndUninterruptibly();
    return throwFailure();
  }

  private void read(Exchange exchange, int at) {
    Block body = exchange.body;
    id = body.getLong(at + Abi.FINISHED_REQUEST);
    tag = body.getLong(at + Abi.FINISHED_TAG);
    length = body.getLong(at + Abi.FINISHED_LENGTH);
    claim = body.getLong(at + Abi.FINISHED_CLAIM);
    try {
      failure = Failures.take(body.getLong(at + Abi.FINISHED_FAILURE));
      peer = exchange.peerAt(at + Abi.FINISHED_PEER, source instanceof Peer own ? own : null);
    } catch (OutOfMemoryError | VerbsException full) {
      // The outcomes behind this one must still be handed on.
      failure = Failures.NO_MEMORY;
    }
  }

  /** Takes its outcome. Returns false if it stays open until {@link #markDone}. */
  boolean finish(Exchange exchange, int at) {
    read(exchange, at);
    boolean isQuiet = listening == null && FUTURE.compareAndSet(this, null, SEALED);
    if (isQuiet) {
      STATE.setRelease(this, 0L);
    }
    return isQuiet;
  }

  /** Makes a request that was due done, and returns the future that must hear of that, or null. */
  RequestFuture markDone() {
    RequestFuture promised = (RequestFuture) FUTURE.getAndSet(this, SEALED);
    if (promised != null) {
      promised.note(failure);
    }
    nextDue = null;
    STATE.setRelease(this, 0L);
    return promised;
  }

  boolean isDone() {
    return state == 0;
  }

  /** Returns zero if it is done, or else its id, once another thread's start has given it one. */
  private long openId() {
    long own = state;
    for (int turn = 0; Slots.isMark(own); own = state) {
      Waits.pause(turn++);
    }
    return own;
  }

  boolean await(long nanos) throws IOException {
    if (!awaitEnd(nanos)) {
      Waits.throwIfInterrupted(nanos);
      return false;
    }
    return throwFailure();
  }

  private boolean throwFailure() throws VerbsException {
    driver.forgetFinishedAtOnce();
    if (failure != null) {
      throw failure;
    }
    return true;
  }

  /** Returns false after the time, or an interrupt. */
  private boolean awaitEnd(long nanos) throws VerbsException {
    long own = openId();
    if (own != 0 && driver.waits.until(Abi.TOPIC_REQUEST, own, nanos) && state == own) {
      driver.settle();
    }
    return own == 0 || state != own;
  }

  private void awaitEndUninterruptibly() throws VerbsException {
    long own = openId();
    if (own != 0) {
      driver.waits.uninterruptibly(Abi.TOPIC_REQUEST, own);
      driver.settle();
    }
  }

  CompletableFuture<Request> toFuture() {
    for (int turn = 0; ; Waits.pause(turn++)) {
      long own = openId();
      Object promised = future;
      if (own == 0) {
        return failure == null
            ? CompletableFuture.completedFuture(request)
            : CompletableFuture.failedFuture(failure);
      } else if (promised instanceof RequestFuture made && made.id == own) {
        return made;
      }
      driver.waits.thread.keepRunning();
      RequestFuture made = new RequestFuture(request, driver, own);
      // If it was started again meanwhile, that operation may be over already.
      if (FUTURE.compareAndSet(this, null, made)
          && (state == own || !FUTURE.compareAndSet(this, made, null))) {
        return made;
      }
    }
  }

  boolean cancel() throws IOException {
    long own = openId();
    return own != 0 && driver.cancel(own) == Abi.CANCEL_DONE;
  }

  Details inspect() throws IOException {
    long open = openId();
    long own = open == 0 ? id : open;
    return driver.exchange(
        it -> {
          long[] numbers = NativeRequests.inspect(driver.handle(), own, it.address());
          return numbers == null
              ? null
              : new Details(own, it.peerAt(0, null), request.getAttachment(), numbers);
        });
  }
}
