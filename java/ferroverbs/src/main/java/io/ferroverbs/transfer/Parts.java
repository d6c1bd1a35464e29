package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.Checks;
import java.nio.ByteBuffer;

/** What remained of several buffers, as one request's memory. Its ranges never change. */
final class Parts {
  /** A part record for each: an offset into its array, or else an address. */
  final long[] records;

  /** Each part is in one of these two. */
  final byte[][] arrays;

  final ByteBuffer[] direct;
  final long length;
  final boolean isReadOnly;

  /** The read-only heap buffers. They hide their arrays, so each has a copy in {@link #arrays}. */
  private final ByteBuffer[] hidden;

  Parts(ByteBuffer[] buffers) {
    records = new long[Math.multiplyExact(buffers.length, Abi.PART_FIELDS)];
    arrays = new byte[buffers.length][];
    direct = new ByteBuffer[buffers.length];
    hidden = new ByteBuffer[buffers.length];
    long sum = 0;
    boolean anyReadOnly = false;
    for (int index = 0, at = 0; index < buffers.length; index++, at += Abi.PART_FIELDS) {
      ByteBuffer buffer = Checks.given("a buffer", buffers[index]);
      // Each is read once, as another thread may be moving them.
      int position = buffer.position();
      int remaining = Math.max(0, buffer.limit() - position);
      if (buffer.hasArray()) {
        arrays[index] = buffer.array();
        records[at + Abi.PART_START] = buffer.arrayOffset() + position;
      } else if (!buffer.isDirect()) {
        hidden[index] = buffer.duplicate().clear().slice(position, remaining);
        arrays[index] = new byte[remaining];
      } else {
        direct[index] = buffer;
        records[at + Abi.PART_START] = Buffers.addressOf(buffer) + position;
        records[at + Abi.PART_MAPS_FILE] = Buffers.mapsFile(buffer) ? 1 : 0;
      }
      records[at + Abi.PART_LENGTH] = remaining;
      sum += remaining;
      anyReadOnly |= buffer.isReadOnly();
    }
    length = sum;
    isReadOnly = anyReadOnly;
  }

  /** Brings the copies up to date, since another view may have changed a buffer between starts. */
  void copyHidden() {
    for (int index = 0; index < hidden.length; index++) {
      if (hidden[index] != null) {
        hidden[index].get(0, arrays[index]);
      }
    }
  }
}
