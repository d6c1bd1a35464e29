package io.ferroverbs.spark;

import java.nio.ByteBuffer;

/**
 * What a fetcher and a server say to each other. Numbers are big-endian.
 *
 * <p>A request is a message whose tag is the number of its fetch, above zero. It has the server's
 * token, and four numbers for each block, so it can name nothing but shuffle blocks.
 *
 * <p>The reply is a series of chunks with that tag. Each has its number, from zero, and then pieces
 * of the blocks, in order; each piece follows its block's size and its own length. A server that
 * cannot go on sends the cause as text, under the {@linkplain #flip flipped} tag.
 */
final class Wire {
  /** A fetcher introduces itself with this. */
  static final byte VERSION = 1;

  static final int CHUNK = 1 << 20;
  static final int CHUNK_HEAD = Integer.BYTES;
  static final int PIECE_HEAD = Long.BYTES + Integer.BYTES;
  static final int BLOCK_NAME = Long.BYTES + 3 * Integer.BYTES;

  /** The most blocks in one request. */
  static final int MOST_BLOCKS = 2048;

  /** The most requests that are open on one connection. */
  static final int MOST_REQUESTS = 16;

  static final int LONGEST_REQUEST = Long.BYTES + MOST_BLOCKS * BLOCK_NAME;

  /** What an output has for the reducers from {@code start} to before {@code end}. */
  record Block(MapOutput.Id output, int start, int end) {}

  private Wire() {}

  /** Turns a fetch's tag into that of its failure, and back. It is never {@code ANY_TAG}. */
  static long flip(long tag) {
    return -tag - 2;
  }

  static ByteBuffer request(long token, String[] blocks) {
    ByteBuffer request =
        ByteBuffer.allocate(Long.BYTES + blocks.length * BLOCK_NAME).putLong(token);
    for (String block : blocks) {
      String[] parts = block.split("_");
      if (!parts[0].equals("shuffle") || parts.length < 4 || parts.length > 5) {
        throw new IllegalArgumentException(block + " is not a shuffle block");
      }
      request.putInt(Integer.parseInt(parts[1])).putLong(Long.parseLong(parts[2]));
      int start = Integer.parseInt(parts[3]);
      request.putInt(start).putInt(parts.length == 4 ? start + 1 : Integer.parseInt(parts[4]));
    }
    return request.flip();
  }

  static Block nextBlock(ByteBuffer request) {
    MapOutput.Id output = new MapOutput.Id(request.getInt(), request.getLong());
    return new Block(output, request.getInt(), request.getInt());
  }
}
