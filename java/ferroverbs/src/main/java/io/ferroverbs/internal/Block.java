package io.ferroverbs.internal;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Off-heap memory for one prepared call, valid while the block is reachable.
 *
 * <p>Blocks are carved from small slabs that the collector owns. Nothing is ever freed by hand, so
 * no race can free it too early, and a forgotten call costs no cleaner of its own. A small block
 * that provably has no user can be handed on.
 */
public final class Block {
  private static final int SLAB_BYTES = 16 * 1024;
  private static final int CACHE_LINE = 64;
  private static final int MOST_BYTES = 1 << 29;

  /** Threads share a spare only if their ids collide. Each spare has a cache line to itself. */
  private static final int SPARES = 64;

  private static final int SPARE_STRIDE = 32;
  private static final AtomicReferenceArray<Block> SPARE =
      new AtomicReferenceArray<>(SPARES * SPARE_STRIDE);

  private static volatile Slab current = new Slab(SLAB_BYTES);

  private final ByteBuffer memory;

  // These views need fewer checks than the bytes do. Every field is aligned to its size.
  private final LongBuffer longs;
  private final IntBuffer ints;

  private final int start;
  private final int size;
  private final long address;

  private Block(Slab slab, int start, int size) {
    memory = slab.memory;
    longs = slab.longs;
    ints = slab.ints;
    this.start = start;
    this.size = size;
    address = slab.address + start;
  }

  private Block(Block whole, int offset) {
    memory = whole.memory;
    longs = whole.longs;
    ints = whole.ints;
    start = whole.start + offset;
    size = whole.size - offset;
    address = whole.address + offset;
  }

  /** Returns the part from an aligned offset on. */
  public Block from(int offset) {
    return new Block(this, offset);
  }

  /** Returns a zeroed block. */
  public static Block allocate(long bytes) {
    if (bytes > MOST_BYTES) {
      throw new IllegalArgumentException(
          "the call needs " + bytes + " bytes, above the limit of " + MOST_BYTES);
    }
    int size = (int) (bytes + CACHE_LINE - 1) & -CACHE_LINE;
    if (size > SLAB_BYTES / 4) {
      return new Block(new Slab(size), 0, size);
    }
    for (Slab slab = current; ; slab = new Slab(SLAB_BYTES), current = slab) {
      int start = slab.used.getAndAdd(size);
      if (start + size <= SLAB_BYTES) {
        return new Block(slab, start, size);
      }
    }
  }

  /** Returns a block that may still hold what its last user wrote. */
  public static Block reuse(long bytes) {
    Block spare = SPARE.getAndSet(ownSpare(), null);
    return spare != null && spare.size >= bytes ? spare : allocate(bytes);
  }

  /** The caller knows that no thread uses the block, and that none will. */
  public void handOn() {
    if (size <= SLAB_BYTES / 4) {
      SPARE.setRelease(ownSpare(), this);
    }
  }

  @SuppressWarnings("deprecation") // Its successor is not in Java 17.
  private static int ownSpare() {
    return ((int) Thread.currentThread().getId() & SPARES - 1) * SPARE_STRIDE;
  }

  public long address() {
    return address;
  }

  /** Returns a view, which keeps the memory as the block does. */
  public LongBuffer asLongs() {
    return longs.slice(start / Long.BYTES, size / Long.BYTES);
  }

  public long getLong(int offset) {
    return longs.get(start + offset >> 3);
  }

  public int getInt(int offset) {
    return ints.get(start + offset >> 2);
  }

  public void putLong(int offset, long value) {
    longs.put(start + offset >> 3, value);
  }

  public void putInt(int offset, int value) {
    ints.put(start + offset >> 2, value);
  }

  public void getBytes(int offset, byte[] into, int length) {
    memory.get(start + offset, into, 0, length);
  }

  public void putBytes(int offset, byte[] bytes, int length) {
    memory.put(start + offset, bytes, 0, length);
  }

  /** Swaps between host order and network order. */
  public static int networkOrder(int value) {
    return ByteOrder.nativeOrder() == ByteOrder.BIG_ENDIAN ? value : Integer.reverseBytes(value);
  }

  private static final class Slab {
    private final ByteBuffer memory;
    private final LongBuffer longs;
    private final IntBuffer ints;
    private final long address;
    private final AtomicInteger used = new AtomicInteger();

    Slab(int bytes) {
      ByteBuffer whole = ByteBuffer.allocateDirect(bytes + CACHE_LINE);
      memory = whole.alignedSlice(CACHE_LINE).order(ByteOrder.nativeOrder());
      longs = memory.asLongBuffer();
      ints = memory.asIntBuffer();
      address = NativeMemory.addressOf(memory);
    }
  }
}
