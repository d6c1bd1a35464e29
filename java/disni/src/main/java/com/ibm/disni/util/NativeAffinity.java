package com.ibm.disni.util;

import io.ferroverbs.Affinity;
import java.io.IOException;
import java.util.BitSet;

/** The calling thread's affinity, as a mask of the first 64 processors. */
public final class NativeAffinity {
  private NativeAffinity() {}

  /** Pins the thread if the mask is positive. A refusal is logged. */
  public static void setAffinity(long mask) {
    try {
      if (mask > 0) {
        Affinity.set(BitSet.valueOf(new long[] {mask}));
      }
    } catch (IOException | IllegalArgumentException | IllegalStateException refusal) {
      // An exception would end DiSNI's polling thread as it starts, and its program would hang.
      DiSNILogger.getLogger()
          .warn("the thread is not pinned to mask {}: {}", mask, refusal.getMessage());
    }
  }

  /** Returns the mask, or all ones if it is unknown. */
  public static long getAffinity() {
    try {
      return Affinity.get().toLongArray()[0];
    } catch (IOException unknown) {
      return -1;
    }
  }
}
