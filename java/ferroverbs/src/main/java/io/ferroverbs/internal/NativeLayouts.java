package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Native methods for what a transfer is described by: layouts, remote regions and plans. */
public final class NativeLayouts {
  private NativeLayouts() {}

  public static native long[] contiguous(long length);

  public static native long[] indexed(long[] offsets, long[] lengths);

  public static native long[] sequence(long[] layouts);

  public static native long[] repeated(long layout, long count, long stride);

  public static native long[] at(long layout, long offset);

  public static native byte[] describeRegion(long region) throws VerbsException;

  public static native long[] readRegion(byte[] remote);

  public static native long planBufferSize(long plan);

  public static native String summarise(long plan);

  public static native long windows(long plan);

  /** Returns null after the last. */
  public static native long[] nextWindow(long windows);

  /** Returns the offset and the length of each. */
  public static native long[] blocks(long window);
}
