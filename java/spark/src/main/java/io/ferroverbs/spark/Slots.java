package io.ferroverbs.spark;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;

/**
 * The registered memory from which peers read chunks, and all that they can reach. It grows as it
 * is used, up to a budget, and is given back when it is not. Its owner synchronizes.
 */
final class Slots {
  static final int SHARE_OF_LIMIT = 16;

  private static final Duration LINGER = Duration.ofSeconds(5);

  /** Room for one chunk. */
  static final class Slot {
    final MemoryRegion region;
    final ByteBuffer bytes;
    private long idleSince;

    private Slot(MemoryRegion region) throws IOException {
      this.region = region;
      bytes = region.getBuffer();
    }
  }

  private final ProtectionDomain domain;
  private final int budget;

  /** The latest to come back is the first, as it may still be in the cache. */
  private final Deque<Slot> idle = new ArrayDeque<>();

  private int lent;

  /** Below the budget for a while after the device has refused more. */
  private int most;

  Slots(ProtectionDomain domain, long bytes) throws IOException {
    this.domain = domain;
    budget = (int) Math.max(1, Math.min(bytes, mostOn(domain)) / Wire.CHUNK);
    most = budget;
  }

  /**
   * Returns how much memory is worth having on a device. A worker has only a sixteenth of the
   * locked-memory limit read in place at a time, and connections need the rest.
   */
  static long mostOn(ProtectionDomain domain) throws IOException {
    return domain.getContext().getLockedMemoryLimit() / SHARE_OF_LIMIT;
  }

  boolean areAllLent() {
    return lent == most;
  }

  /** Returns null if one must come back first, and throws if none ever will. */
  Slot take() throws IOException {
    Slot slot = idle.pollFirst();
    if (slot == null && lent < most) {
      try {
        int access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
        slot = new Slot(domain.allocateMemoryRegion(Wire.CHUNK, access));
      } catch (IOException refusal) {
        if (lent == 0) {
          throw refusal;
        }
        most = lent;
      }
    }
    lent += slot == null ? 0 : 1;
    return slot;
  }

  void giveBack(Slot slot) {
    lent--;
    slot.idleSince = System.nanoTime();
    idle.addFirst(slot);
  }

  void trim(long now) {
    most = budget;
    while (!idle.isEmpty() && now - idle.peekLast().idleSince > LINGER.toNanos()) {
      idle.pollLast().region.close();
    }
  }

  /** Frees the idle ones, now and at each later call. */
  void clear() {
    idle.forEach(slot -> slot.region.close());
    idle.clear();
  }
}
