package io.ferroverbs.examples;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.HashMap;
import java.util.Map;
import java.util.Queue;

/** Keeps values in the slots of one region. A slot does not change while anything holds it. */
final class BlockStore {
  /** Each tenant has keys of its own. */
  record Key(String tenant, long number) {}

  record Block(int slot, int length) {
    long offset() {
      return (long) slot * Blocks.LONGEST;
    }
  }

  final MemoryRegion memory;
  private final Map<Key, Block> blocks = new HashMap<>();
  private final Queue<Integer> free = new ArrayDeque<>();
  private final int[] holders;

  BlockStore(MemoryRegion memory) {
    this.memory = memory;
    holders = new int[Math.toIntExact(memory.getLongLength() / Blocks.LONGEST)];
    for (int slot = 0; slot < holders.length; slot++) {
      free.add(slot);
    }
  }

  /** Returns false if no slot is free. Readers of the old value go on seeing that. */
  boolean set(Key key, ByteBuffer value) throws IOException {
    Block old = find(key);
    if (free.isEmpty() && (old == null || holders[old.slot] > 1)) {
      return false;
    }
    delete(key);
    Block block = new Block(free.remove(), value.remaining());
    memory.getBuffer(block.offset(), block.length).put(value);
    hold(block);
    blocks.put(key, block);
    return true;
  }

  void delete(Key key) {
    Block old = blocks.remove(key);
    if (old != null) {
      release(old.slot);
    }
  }

  /** Returns null if the key has no value. */
  Block find(Key key) {
    return blocks.get(key);
  }

  void hold(Block block) {
    holders[block.slot]++;
  }

  void release(int slot) {
    if (--holders[slot] == 0) {
      free.add(slot);
    }
  }
}
