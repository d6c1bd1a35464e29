package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteOrder;
import java.util.Arrays;

/** Room for one completion id, which may be absent. */
final class Id {
  private static final VarHandle NUMBER =
      MethodHandles.byteArrayViewVarHandle(long[].class, ByteOrder.BIG_ENDIAN);

  private final byte[] bytes = new byte[Abi.MOST_ID_BYTES];
  private int length = Abi.ABSENT;

  void clear() {
    length = Abi.ABSENT;
  }

  void set(long number) {
    NUMBER.set(bytes, 0, number);
    length = Long.BYTES;
  }

  void set(byte[] id) {
    length = id == null ? Abi.ABSENT : Checks.within("the id's length", id.length, 0, bytes.length);
    if (id != null) {
      System.arraycopy(id, 0, bytes, 0, id.length);
    }
  }

  void write(Block block, int lengthAt, int bytesAt) {
    int own = length;
    block.putLong(lengthAt, own);
    if (own > 0) {
      block.putBytes(bytesAt, bytes, own);
    }
  }

  void read(Block block, int lengthAt, int bytesAt) {
    length = (int) block.getLong(lengthAt);
    block.getBytes(bytesAt, bytes, length);
  }

  int length() {
    return length;
  }

  byte[] toBytes() {
    return Arrays.copyOf(bytes, length);
  }

  long toLong() {
    if (length != Long.BYTES) {
      throw new IllegalStateException("the id has " + length + " bytes, and a long has 8");
    }
    return (long) NUMBER.get(bytes, 0);
  }
}
