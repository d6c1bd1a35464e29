package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeLayouts;
import java.lang.ref.Reference;
import java.util.List;
import java.util.stream.IntStream;

/** A stretch of a transfer that crosses in one way. */
public final class Window {
  /**
   * Adjacent bytes of the remote memory.
   *
   * @param offset where they begin, counted from the plan's displacement
   * @param length how many they are
   */
  public record Block(long offset, long length) {}

  private final long[] numbers;
  private final Handle handle;

  Window(long[] numbers) {
    this.numbers = numbers;
    handle = Handle.passive(numbers[Abi.WINDOW_HANDLE]);
  }

  /** Returns how it crosses. */
  public Strategy getStrategy() {
    return Strategy.of(numbers[Abi.WINDOW_STRATEGY]);
  }

  /** Returns its lowest remote byte, counted from the plan's displacement. */
  public long getRemoteOffset() {
    return numbers[Abi.WINDOW_REMOTE_OFFSET];
  }

  /** Returns the bytes from there to just past its highest, holes included. */
  public long getSpan() {
    return numbers[Abi.WINDOW_SPAN];
  }

  /** Returns how many of the transfer's bytes come before it, counted without holes. */
  public long getWantedStart() {
    return numbers[Abi.WINDOW_WANTED_START];
  }

  /** Returns how many of the transfer's bytes come up to its end, counted without holes. */
  public long getWantedEnd() {
    return numbers[Abi.WINDOW_WANTED_END];
  }

  /** Returns its work requests. A sieved put with holes takes as many again, to read first. */
  public int getRequestCount() {
    return (int) numbers[Abi.WINDOW_REQUESTS];
  }

  /** Returns the remote blocks that it wants, in the order of the transfer. */
  public List<Block> getBlocks() {
    long[] pairs = NativeLayouts.blocks(handle.value());
    Reference.reachabilityFence(handle);
    return IntStream.range(0, pairs.length / 2)
        .mapToObj(index -> new Block(pairs[2 * index], pairs[2 * index + 1]))
        .toList();
  }

  /** Tells whether it goes through an intermediate buffer. */
  public boolean isStaged() {
    return numbers[Abi.WINDOW_STAGED] != 0;
  }
}
