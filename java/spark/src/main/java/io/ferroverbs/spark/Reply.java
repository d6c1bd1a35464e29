package io.ferroverbs.spark;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.util.function.Function;
import org.apache.spark.network.buffer.FileSegmentManagedBuffer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.storage.BlockId;

/**
 * Packs the blocks of one request into chunks. It keeps no file open between two chunks, so
 * descriptors do not grow with the readers, and a removed shuffle's space is free at once.
 */
final class Reply {
  final long tag;

  private final ByteBuffer names;
  private ManagedBuffer block;
  private long packed;

  Reply(long tag, ByteBuffer names) {
    this.tag = tag;
    this.names = names;
  }

  boolean isComplete() {
    return block == null && !names.hasRemaining();
  }

  /** Adds as much as the chunk has room for. */
  void fill(ByteBuffer chunk, Function<BlockId, ManagedBuffer> blocks, Metrics metrics)
      throws IOException {
    while (!isComplete() && chunk.remaining() > Wire.PIECE_HEAD) {
      if (block == null) {
        block = blocks.apply(Wire.nextBlock(names));
        packed = 0;
      }
      int length = (int) Math.min(block.size() - packed, chunk.remaining() - Wire.PIECE_HEAD);
      chunk.putLong(block.size()).putInt(length);
      read(chunk.slice(chunk.position(), length));
      chunk.position(chunk.position() + length);
      packed += length;
      metrics.servedBytes.inc(length);
      if (packed == block.size()) {
        block = null;
        metrics.servedBlocks.inc();
      }
    }
  }

  private void read(ByteBuffer piece) throws IOException {
    if (!(block instanceof FileSegmentManagedBuffer segment)) {
      ByteBuffer whole = block.nioByteBuffer();
      piece.put(whole.slice(whole.position() + (int) packed, piece.remaining()));
      return;
    }
    try (FileChannel file = FileChannel.open(segment.getFile().toPath())) {
      while (piece.hasRemaining()) {
        if (file.read(piece, segment.getOffset() + packed + piece.position()) < 0) {
          throw new EOFException("the file ends within " + segment);
        }
      }
    }
  }
}
