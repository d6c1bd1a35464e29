package com.ibm.disni.util;

import io.ferroverbs.RawMemory;
import java.nio.ByteBuffer;

/** Stands in for DiSNI's class of this name, which needs a JVM flag from Java 16 on. */
public final class MemoryUtils {
  private MemoryUtils() {}

  /** Returns the address of index 0 of a direct buffer. */
  public static long getAddress(ByteBuffer buffer) {
    return RawMemory.addressOf(buffer);
  }
}
