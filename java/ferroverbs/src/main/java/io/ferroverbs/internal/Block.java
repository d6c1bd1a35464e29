package io.ferroverbs.internal;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * Zeroed off-heap memory for one prepared call, valid while the block is reachable.
 *
 * <p>Blocks are carved from small slabs that the collector owns. Nothing is ever freed by hand, so
 * no race can free it too early, and a forgotten call costs no cleaner of its own.
 */
public final class Block {
  private static final int SLAB_BYTES = 16 * 1024;
  private static final int CACHE_LINE = 64;
  private static final int MOST_BYTES = 1 << 29;

  private static volatile Slab current = new Slab(SLAB_BYTES);

  private final ByteBuffer memory;
  private final int start;
  private final long address;

  private Block(Slab slab, int start) {
    memory = slab.memory;
    this.start = start;
    address = slab.address + start;
  }

  public static Block allocate(long bytes) {
    if (bytes > MOST_BYTES) {
      throw new IllegalArgumentException(
          "the call needs " + bytes + " bytes, above the limit of " + MOST_BYTES);
    }
    int size = (int) (bytes + CACHE_LINE - 1) & -CACHE_LINE;
    if (size > SLAB_BYTES / 4) {
      return new Block(new Slab(size), 0);
    }
    for (Slab slab = current; ; slab = new Slab(SLAB_BYTES), current = slab) {
      int start = slab.used.getAndAdd(size);
      if (start + size <= SLAB_BYTES) {
        return new Block(slab, start);
      }
    }
  }

  public long address() {
    return address;
  }

  public long getLong(int offset) {
    return memory.getLong(start + offset);
  }

  public int getInt(int offset) {
    return memory.getInt(start + offset);
  }

  public short getShort(int offset) {
    return memory.getShort(start + offset);
  }

  public byte getByte(int offset) {
    return memory.get(start + offset);
  }

  public void putLong(int offset, long value) {
    memory.putLong(start + offset, value);
  }

  public void putInt(int offset, int value) {
    memory.putInt(start + offset, value);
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
    private final long address;
    private final AtomicInteger used = new AtomicInteger();

    Slab(int bytes) {
      ByteBuffer whole = ByteBuffer.allocateDirect(bytes + CACHE_LINE);
      memory = whole.alignedSlice(CACHE_LINE).order(ByteOrder.nativeOrder());
      address = NativeMemory.addressOf(memory);
    }
  }
}
