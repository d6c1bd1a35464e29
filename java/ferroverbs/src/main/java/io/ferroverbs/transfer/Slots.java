package io.ferroverbs.transfer;

import io.ferroverbs.internal.Buffers;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;

/** Numbers a worker's open requests and parked threads, so that native code can name them. */
final class Slots {
  /** Every id of a request has this bit. */
  private static final long ID_BIT = 1L << Integer.SIZE;

  private static final int NONE = -1;

  /** The first free slot, below a count that tells its present turn there from an earlier one. */
  private final AtomicLong firstFree = new AtomicLong(Integer.toUnsignedLong(NONE));

  private volatile Slot[] all = new Slot[0];

  /** These refer to no request, or a worker could never be collected. */
  private final List<Pin> pins = new ArrayList<>();

  /** A request's direct memory, which native code may be using. */
  private static final class Pin {
    private ByteBuffer buffer;
    private Object arena;

    /** The request's further buffers, if it has several. */
    private Pin next;

    void hold(ByteBuffer memory) {
      Pin own = this;
      if (buffer != null) {
        own = new Pin();
        own.next = next;
        next = own;
      }
      own.arena = Buffers.holdArena(memory);
      own.buffer = memory;
    }

    void release() {
      if (buffer != null) {
        for (Pin own = this; own != null; own = own.next) {
          Buffers.release(own.arena);
        }
        buffer = null;
        arena = null;
        next = null;
      }
    }
  }

  /** It belongs to whoever took it, until native code has its request, and then to its reporter. */
  final class Slot {
    final int index;
    private final Pin pin = new Pin();
    private Object owner;
    private int nextFree;
    private long uses;

    private Slot(int index) {
      this.index = index;
    }

    Object owner() {
      return owner;
    }

    /** Returns a number for this use of the slot, which is neither zero nor a request's id. */
    long newMark() {
      return ++uses * 2 * ID_BIT | index + 1;
    }

    void pin(ByteBuffer buffer) {
      pin.hold(buffer);
    }

    void free() {
      pin.release();
      owner = null;
      long first;
      do {
        first = firstFree.get();
        nextFree = (int) first;
      } while (!firstFree.compareAndSet(first, following(first, index)));
    }
  }

  static boolean isMark(long state) {
    return state != 0 && (state & ID_BIT) == 0;
  }

  private static long following(long first, int index) {
    return first + ID_BIT & -ID_BIT | Integer.toUnsignedLong(index);
  }

  Slot at(long index) {
    return all[(int) index];
  }

  Slot take(Object owner) {
    while (true) {
      long first = firstFree.get();
      if ((int) first == NONE) {
        grow();
        continue;
      }
      Slot slot = at(first);
      if (firstFree.compareAndSet(first, following(first, slot.nextFree))) {
        slot.owner = owner;
        return slot;
      }
    }
  }

  private synchronized void grow() {
    if ((int) firstFree.get() == NONE) {
      int known = all.length;
      Slot[] grown = Arrays.copyOf(all, Math.max(16, 2 * known));
      for (int index = known; index < grown.length; index++) {
        grown[index] = new Slot(index);
        pins.add(grown[index].pin);
      }
      all = grown;
      for (int index = grown.length - 1; index >= known; index--) {
        grown[index].free();
      }
    }
  }

  /** Returns what keeps the requests' memory, until it is run once no thread can use them. */
  Runnable memoryKeeper() {
    List<Pin> kept = pins;
    return () -> kept.forEach(Pin::release);
  }
}
