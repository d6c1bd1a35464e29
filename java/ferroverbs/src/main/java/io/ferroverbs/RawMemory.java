package io.ferroverbs;

import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeMemory;
import java.io.IOException;
import java.nio.ByteBuffer;

/** For interfaces that name memory by its address. A wrong address cannot crash the JVM here. */
public final class RawMemory {
  private RawMemory() {}

  /** Returns the address of index 0 of a direct buffer. It holds while the buffer is reachable. */
  public static long addressOf(ByteBuffer buffer) {
    Checks.direct(buffer);
    Library.requireUnchecked();
    return Buffers.addressOf(buffer);
  }

  /** Fills the array from this address, by a system call. It fails if a byte cannot be read. */
  public static void read(long address, byte[] into) throws IOException {
    Checks.given("the array", into);
    Library.require();
    NativeMemory.read(address, into);
  }
}
