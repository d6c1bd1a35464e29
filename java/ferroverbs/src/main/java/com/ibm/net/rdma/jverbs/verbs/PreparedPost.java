package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import java.lang.ref.Reference;
import java.util.ConcurrentModificationException;

/**
 * A list of requests, copied once into the layout that the device reads, and changeable in place.
 * Getters and setters name a request by its position in the list, and an element by its position in
 * the request. A change does not affect what is already posted. Both are refused once the call is
 * freed.
 *
 * @param <T> the concrete class, so that calls can be chained
 */
public abstract class PreparedPost<T extends PreparedPost<T>> extends PreparedCall<T> {
  // A receive is laid out as the start of a send, so these offsets serve both.
  private static final int ID = Abi.RECEIVE_ID;
  private static final int NEXT = Abi.RECEIVE_NEXT;
  private static final int ELEMENTS = Abi.RECEIVE_ELEMENTS;
  private static final int ELEMENT_COUNT = Abi.RECEIVE_ELEMENT_COUNT;

  /** Stands for a request whose approval depends on more than its opcode. */
  static final int UNUSUAL = Integer.MIN_VALUE;

  /** Null for a shared receive queue. Held so that its own parts stay reachable too. */
  final QueuePair queuePair;

  /** The requests, and then all their elements. */
  final Block list;

  final long address;

  /**
   * Whether the device may be given the list as it is. The first execution checks it, and a setter
   * that could change the outcome has the next do so again.
   */
  boolean isApproved;

  /** A bit for each opcode that the list was prepared with, and perhaps {@link #UNUSUAL}. */
  int kinds;

  private final ProtectionDomain domain;
  private final int stride;
  private final int size;
  private int count;

  /** What the latest post answered. */
  private int result;

  /**
   * Many programs prepare, execute and free for each request, and then the list's memory is used
   * again. Another thread says that it is a user before it looks whether the call is freed, and the
   * maker frees before it looks for other users, so one of the two sees the other.
   */
  private final Thread maker = Thread.currentThread();

  private volatile boolean hasOtherUsers;

  PreparedPost(
      Handle queue, QueuePair queuePair, ProtectionDomain domain, Object[] requests, int stride)
      throws VerbsException {
    super(queue);
    this.queuePair = queuePair;
    this.domain = domain;
    this.stride = stride;
    size = requests.length;
    count = size;
    long bytes = (long) size * stride;
    for (Object request : requests) {
      int elements = Checks.given("a request in the list", (WorkRequest) request).getSgeCount();
      bytes += (long) Checks.notNegative("the number of elements", elements) * Abi.ELEMENT_BYTES;
    }
    list = Block.reuse(bytes);
    address = list.address();
    for (int index = 0, free = size * stride; index < size; index++) {
      free = describe((WorkRequest) requests[index], index, free, bytes);
    }
  }

  /** Writes a request, and its elements from {@code first} on. Returns where those end. */
  private int describe(WorkRequest request, int index, int first, long end) throws VerbsException {
    int free = first;
    for (ScatterGatherElement element : request.getSgeList()) {
      // Native code trusts the counts, whatever another thread does to the lists meanwhile.
      if (free == end) {
        throw new ConcurrentModificationException("a list of elements has grown meanwhile");
      }
      copy(Checks.given("an element of a request", element), free);
      free += Abi.ELEMENT_BYTES;
    }
    kinds |= free - first == Abi.ELEMENT_BYTES ? 0 : UNUSUAL;
    int at = index * stride;
    list.putLong(at + ID, request.getWorkRequestId());
    list.putLong(at + NEXT, index + 1 < size ? address + at + stride : 0);
    list.putLong(at + ELEMENTS, address + first);
    list.putInt(at + ELEMENT_COUNT, (free - first) / Abi.ELEMENT_BYTES);
    return free;
  }

  /** A new list needs no check if its queue pair has approved each of its kinds of request. */
  final void inheritApproval() {
    isApproved = (kinds & ~queuePair.approvedKinds) == 0;
  }

  /** Must precede the look at whether the call is freed, and so any use of the list. */
  private void announceUser() {
    if (Thread.currentThread() != maker && !hasOtherUsers) {
      hasOtherUsers = true;
    }
  }

  @Override
  final void release() {
    if (Thread.currentThread() == maker && !hasOtherUsers) {
      list.handOn();
    }
  }

  private void requireNotFreed() {
    announceUser();
    if (isFreed()) {
      throw new IllegalStateException("the prepared call is freed");
    }
  }

  private void copy(ScatterGatherElement element, int at) throws VerbsException {
    int key = element.getLocalKey();
    int length = element.getLength();
    kinds |= length > 0 ? 0 : UNUSUAL;
    if (length > 0 && domain.isKeyOfAnother(key)) {
      throw Checks.foreign(
          "prepare requests", "an element's region belongs to another protection domain");
    }
    list.putLong(at + Abi.ELEMENT_ADDRESS, element.getAddress());
    list.putInt(at + Abi.ELEMENT_LENGTH, length);
    list.putInt(at + Abi.ELEMENT_KEY, key);
  }

  /** Posts the list, and returns the native answer. */
  abstract int post();

  /** As {@link #post}, with a poll whose answer is in the low half. */
  abstract long postAndPoll(PollCQMethod poll);

  /** Posts the requests in order, and stops at the first that the queue refuses. */
  @Override
  public final T execute() {
    announceUser();
    if (isFreed()) {
      result = 0;
      failAsFreed();
    } else {
      end(count == 0 ? 0 : post());
    }
    return self();
  }

  /**
   * Does what {@code execute()} and then {@code poll.execute()} do, in one native call. Each of the
   * two has its own outcome.
   */
  public final T executeAndPoll(PollCQMethod poll) {
    announceUser();
    if (Checks.given("the poll", poll).isFreed() || isFreed() || count == 0) {
      execute();
      poll.execute();
      return self();
    }
    long answers = postAndPoll(poll);
    int posted = (int) (answers >> Integer.SIZE);
    end(posted);
    if (posted <= 0 && posted != Abi.FAILED) {
      poll.end((int) answers);
    } else {
      poll.execute();
    }
    return self();
  }

  private void end(int answer) {
    Reference.reachabilityFence(this);
    result = answer;
    if (answer == 0) {
      succeed();
    } else if (answer < Abi.APPROVED) {
      // Only as a whole, since another thread could raise the count at any moment.
      isApproved = Abi.APPROVED - answer == size;
      if (isApproved && (kinds & UNUSUAL) == 0) {
        queuePair.approvedKinds |= kinds;
      }
      succeed();
    } else if (answer == Abi.FAILED) {
      failNatively();
    } else {
      // A full queue is an everyday event, so no exception is made until somebody asks.
      fail(null);
    }
  }

  /** Returns why the latest execution stopped at a request, or null if it did not. */
  public final RefusedRequestException.Reason getRefusal() {
    int code = result & (1 << Abi.REASON_BITS) - 1;
    return result > 0
        ? RefusedRequestException.Reason.CODES.find(code, RefusedRequestException.Reason.DRIVER)
        : null;
  }

  /** Returns the position of the refused request, or -1. All before it were posted. */
  public final int getRefusedIndex() {
    return result > 0 ? result >> Abi.REASON_BITS : -1;
  }

  @Override
  public final VerbsException getFailure() {
    return result > 0
        ? new RefusedRequestException(domain.getContext(), getRefusedIndex(), getRefusal())
        : super.getFailure();
  }

  /** Returns how many requests an execution posts. */
  public final int getRequestCount() {
    return count;
  }

  /** Has executions post only the first {@code n} requests. It can be raised again later. */
  public final T setRequestCount(int n) {
    Checks.within("the number of requests to post", n, 0, size);
    requireNotFreed();
    int old = count;
    if (old > 0 && old < size) {
      list.putLong((old - 1) * stride + NEXT, address + old * stride);
    }
    if (n > 0) {
      list.putLong((n - 1) * stride + NEXT, 0);
    }
    count = n;
    return self();
  }

  /** Returns a request's id. */
  public final long getWorkRequestId(int request) {
    return list.getLong(offset(request) + ID);
  }

  /** Returns how many elements a request has. */
  public final int getSgeCount(int request) {
    return list.getInt(offset(request) + ELEMENT_COUNT);
  }

  /** Returns an element's address. */
  public final long getAddress(int request, int element) {
    return list.getLong(offset(request, element) + Abi.ELEMENT_ADDRESS);
  }

  /** Returns an element's length. */
  public final int getLength(int request, int element) {
    return list.getInt(offset(request, element) + Abi.ELEMENT_LENGTH);
  }

  /** Returns an element's local key. */
  public final int getLocalKey(int request, int element) {
    return list.getInt(offset(request, element) + Abi.ELEMENT_KEY);
  }

  /** Changes a request's id. */
  public final T setWorkRequestId(int request, long id) {
    list.putLong(offset(request) + ID, id);
    return self();
  }

  /** Changes an element's address. */
  public final T setAddress(int request, int element, long address) {
    list.putLong(offset(request, element) + Abi.ELEMENT_ADDRESS, address);
    return self();
  }

  /** Changes an element's length. */
  public final T setLength(int request, int element, int length) {
    list.putInt(
        offset(request, element) + Abi.ELEMENT_LENGTH,
        Checks.notNegative("the element's length", length));
    isApproved &= length > 0;
    return self();
  }

  /** Changes an element's local key. */
  public final T setLocalKey(int request, int element, int key) {
    list.putInt(offset(request, element) + Abi.ELEMENT_KEY, key);
    return self();
  }

  final int offset(int request) {
    requireNotFreed();
    return Checks.within("the request's position", request, 0, size - 1) * stride;
  }

  private int offset(int request, int element) {
    int at = offset(request);
    Checks.within("the element's position", element, 0, list.getInt(at + ELEMENT_COUNT) - 1);
    return (int) (list.getLong(at + ELEMENTS) - address) + element * Abi.ELEMENT_BYTES;
  }
}
