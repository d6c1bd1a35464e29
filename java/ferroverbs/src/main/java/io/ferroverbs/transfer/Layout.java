package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeLayouts;
import java.lang.ref.Reference;
import java.util.Arrays;

/**
 * Which bytes of some memory a put or get means, as a sequence of blocks. It is immutable and never
 * flattened, so its size in memory does not depend on their number.
 */
public final class Layout {
  private final long[] shape;

  private Layout(long[] shape) {
    this.shape = shape;
    Handle.releaseAfter(this, shape[Abi.SHAPE_HANDLE]);
  }

  /** Returns the first bytes. */
  public static Layout contiguous(long length) {
    Library.requireUnchecked();
    return new Layout(NativeLayouts.contiguous(length));
  }

  /** Returns {@code count} blocks of one length, whose starts are {@code stride} bytes apart. */
  public static Layout strided(long count, long length, long stride) {
    return contiguous(length).repeated(count, stride);
  }

  /** Returns blocks with these offsets and lengths, in any order. */
  public static Layout indexed(long[] offsets, long[] lengths) {
    int count = Checks.given("the array of offsets", offsets).length;
    if (Checks.given("the array of lengths", lengths).length != count) {
      throw new IllegalArgumentException(
          "there are " + count + " offsets and " + lengths.length + " lengths");
    }
    Library.requireUnchecked();
    return new Layout(NativeLayouts.indexed(offsets, lengths));
  }

  /** Returns one layout after another. Place each with {@link #at}. */
  public static Layout sequence(Layout... layouts) {
    Layout[] parts = Checks.given("the array of layouts", layouts).clone();
    long[] handles =
        Arrays.stream(parts).mapToLong(part -> handleOf(Checks.given("a layout", part))).toArray();
    Library.requireUnchecked();
    return derived(NativeLayouts.sequence(handles), parts);
  }

  /**
   * Returns this layout {@code count} times, each {@code stride} bytes further on than the last.
   */
  public Layout repeated(long count, long stride) {
    return derived(NativeLayouts.repeated(handleOf(this), count, stride), this);
  }

  /** Returns this layout, so many bytes further on. */
  public Layout at(long offset) {
    return derived(NativeLayouts.at(handleOf(this), offset), this);
  }

  private static Layout derived(long[] shape, Object from) {
    Reference.reachabilityFence(from);
    return new Layout(shape);
  }

  /** Zero for null. The caller keeps the layout reachable. */
  static long handleOf(Layout layout) {
    return layout == null ? 0 : layout.shape[Abi.SHAPE_HANDLE];
  }

  /** Returns how many bytes it means. */
  public long getSize() {
    return shape[Abi.SHAPE_SIZE];
  }

  /** Returns the offset of its lowest byte. */
  public long getStart() {
    return shape[Abi.SHAPE_START];
  }

  /** Returns the offset just past its highest byte. */
  public long getEnd() {
    return shape[Abi.SHAPE_END];
  }
}
