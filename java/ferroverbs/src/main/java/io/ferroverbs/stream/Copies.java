package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.FastStreams;
import io.ferroverbs.internal.NativeStreams;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/**
 * Moves bytes between a native stream and a buffer of any kind, without waiting. Each method
 * advances the buffer, and returns a count or Abi.WOULD_BLOCK. It reads the buffer's bounds once,
 * as another thread may be changing them.
 */
final class Copies {
  /** A read-only buffer hides its array, so it goes through one of this size. */
  private static final int MOST_RELAYED = 64 << 10;

  private Copies() {}

  static int read(long stream, ByteBuffer into) throws VerbsException {
    int position = into.position();
    int length = Math.max(0, into.limit() - position);
    if (!into.isDirect()) {
      return advance(
          into,
          position,
          NativeStreams.read(stream, into.array(), into.arrayOffset() + position, length));
    }
    Object arena = Buffers.holdArena(into);
    try {
      long address = Buffers.addressOf(into) + position;
      return advance(
          into, position, FastStreams.read(stream, address, length, Buffers.mapsFile(into)));
    } finally {
      Buffers.release(arena);
      Reference.reachabilityFence(into);
    }
  }

  /** If {@code hasMore} and all is taken, that waits for the next call. */
  static int write(long stream, ByteBuffer from, boolean hasMore) throws VerbsException {
    int position = from.position();
    int length = Math.max(0, from.limit() - position);
    if (from.hasArray()) {
      int start = from.arrayOffset() + position;
      return advance(
          from, position, NativeStreams.write(stream, from.array(), start, length, hasMore));
    } else if (!from.isDirect()) {
      byte[] relay = new byte[Math.min(length, MOST_RELAYED)];
      from.get(position, relay);
      boolean isAll = relay.length == length;
      return advance(
          from, position, NativeStreams.write(stream, relay, 0, relay.length, hasMore && isAll));
    }
    Object arena = Buffers.holdArena(from);
    try {
      long address = Buffers.addressOf(from) + position;
      return advance(
          from,
          position,
          FastStreams.write(stream, address, length, Buffers.mapsFile(from), hasMore));
    } finally {
      Buffers.release(arena);
      Reference.reachabilityFence(from);
    }
  }

  /** Sends what waits for the next call. A failure is left for that to find. */
  static void flush(long stream) {
    FastStreams.write(stream, 0, 0, false, false);
  }

  private static int advance(ByteBuffer buffer, int position, int count) throws VerbsException {
    if (Checks.succeeded(count) > 0) {
      buffer.position(position + count);
    }
    return count;
  }
}
