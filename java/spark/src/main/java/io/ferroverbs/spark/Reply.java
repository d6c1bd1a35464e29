package io.ferroverbs.spark;

import java.io.IOException;
import java.nio.ByteBuffer;

/**
 * Packs the blocks of one request into chunks. It keeps no file open between two chunks, so
 * descriptors do not grow with the readers.
 */
final class Reply {
  final long tag;

  private final ByteBuffer names;

  /** Null between two blocks. */
  private Wire.Block block;

  private long packed;
  private int chunks;

  Reply(long tag, ByteBuffer names) {
    this.tag = tag;
    this.names = names;
  }

  boolean isComplete() {
    return block == null && !names.hasRemaining();
  }

  /** Adds as much as the chunk has room for. */
  void fill(ByteBuffer chunk, MapOutputs outputs, Metrics metrics) throws IOException {
    chunk.putInt(chunks++);
    while (!isComplete() && chunk.remaining() > Wire.PIECE_HEAD) {
      if (block == null) {
        block = Wire.nextBlock(names);
        packed = 0;
      }
      try (MapOutput output = outputs.open(block.output())) {
        addPiece(chunk, output, metrics);
      }
    }
  }

  private void addPiece(ByteBuffer chunk, MapOutput output, Metrics metrics) throws IOException {
    long start = output.offsetOf(block.start());
    long size = output.offsetOf(block.end()) - start;
    if (size < packed) {
      throw new IOException("the index gives " + block + " a size of " + size);
    }
    int length = (int) Math.min(size - packed, chunk.remaining() - Wire.PIECE_HEAD);
    chunk.putLong(size).putInt(length);
    output.read(start + packed, chunk.slice(chunk.position(), length));
    chunk.position(chunk.position() + length);
    packed += length;
    metrics.servedBytes.inc(length);
    if (packed == size) {
      block = null;
      metrics.servedBlocks.inc();
    }
  }
}
