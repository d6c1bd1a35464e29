package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;

/**
 * The requests that a native worker has, by their slots. All of it runs under the worker's lock.
 */
final class OpenRequests {
  private Request[] bySlot = new Request[0];
  private int[] freeSlots = new int[0];
  private int free;

  /** Each slot's direct buffer. It refers to no request, or a worker could never be collected. */
  private final AtomicReference<Object[]> memory = new AtomicReference<>(new Object[0]);

  /** Those that have ended, and whose listener or future has yet to hear of it. */
  private final ArrayDeque<Request> due = new ArrayDeque<>();

  /** Returns what keeps the requests' memory reachable until it is run. */
  Runnable memoryKeeper() {
    AtomicReference<Object[]> kept = memory;
    return () -> kept.set(null);
  }

  /** Returns the slot that the next request gets. */
  int nextSlot() {
    if (free == 0) {
      int size = Math.max(16, 2 * bySlot.length);
      int[] slots = new int[size];
      memory.getAndUpdate(kept -> kept == null ? null : Arrays.copyOf(kept, size));
      Request[] grown = Arrays.copyOf(bySlot, size);
      for (int slot = size - 1; slot >= bySlot.length; slot--) {
        slots[free++] = slot;
      }
      bySlot = grown;
      freeSlots = slots;
    }
    return freeSlots[free - 1];
  }

  void add(Request request, Object buffer) {
    int slot = freeSlots[--free];
    bySlot[slot] = request;
    memory.get()[slot] = buffer;
  }

  /** Takes the outcome at an offset of the block. */
  void finish(Block block, int at, Peer peer) {
    int slot = (int) block.getLong(at + Abi.FINISHED_SLOT);
    Request request = bySlot[slot];
    bySlot[slot] = null;
    memory.get()[slot] = null;
    freeSlots[free++] = slot;
    if (!request.finish(block, at, peer)) {
      due.add(request);
    }
  }

  boolean isEmpty() {
    return free == bySlot.length;
  }

  boolean hasDue() {
    return !due.isEmpty();
  }

  Request takeDue() {
    return due.poll();
  }
}
