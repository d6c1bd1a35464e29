package io.ferroverbs.spark;

import io.netty.buffer.ByteBuf;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.function.BiConsumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;

/**
 * The blocks of one request, as they come out of its chunks. Each is reported once: to the listener
 * when it is whole, or among those that are left after a failure.
 */
final class Fetch {
  /** Opens the place for a block. */
  interface Destination {
    Sink open(String block, long size) throws IOException;
  }

  private final String[] blocks;
  private final Destination destination;
  private final BlockFetchingListener listener;
  private final BiConsumer<String[], Throwable> onFailure;
  private final Metrics metrics;
  private final long start = System.nanoTime();
  private int chunks;
  private int next;
  private Sink sink;
  private long missing;

  Fetch(
      String[] blocks,
      Destination destination,
      BlockFetchingListener listener,
      BiConsumer<String[], Throwable> onFailure,
      Metrics metrics) {
    this.blocks = blocks;
    this.destination = destination;
    this.listener = listener;
    this.onFailure = onFailure;
    this.metrics = metrics;
  }

  /** Fails it, and returns null, if no request can name its blocks. */
  ByteBuffer request(long token) {
    try {
      return Wire.request(token, blocks);
    } catch (IllegalArgumentException foreign) {
      fail(foreign);
      return null;
    }
  }

  boolean isOver() {
    return next == blocks.length;
  }

  void take(ByteBuf chunk) throws IOException {
    // When a connection breaks, a short message can outlast a long one that was sent before it.
    if (chunk.readInt() != chunks++) {
      throw new IOException("a chunk of the reply is lost");
    }
    while (chunk.isReadable()) {
      long size = chunk.readLong();
      int length = chunk.readInt();
      if (sink == null && !isOver()) {
        sink = destination.open(blocks[next], size);
        missing = size;
      }
      if (sink == null || length < 0 || length > missing) {
        throw new IOException("the server has sent more than was asked for");
      }
      sink.add(chunk, length);
      missing -= length;
      if (missing == 0) {
        deliver();
      }
    }
  }

  private void deliver() throws IOException {
    ManagedBuffer block = sink.finish();
    sink = null;
    String name = blocks[next++];
    // A task that has its last block may end at once, and the counters must then be whole.
    metrics.fetchedBlocks.inc();
    metrics.fetchedBytes.inc(block.size());
    if (isOver()) {
      metrics.fetches.inc();
      metrics.fetchWaitNanos.inc(System.nanoTime() - start);
    }
    try {
      listener.onBlockFetchSuccess(name, block);
    } finally {
      block.release();
    }
  }

  void fail(Throwable cause) {
    if (sink != null) {
      sink.abandon();
      sink = null;
    }
    if (!isOver()) {
      String[] left = Arrays.copyOfRange(blocks, next, blocks.length);
      next = blocks.length;
      metrics.failedFetches.inc();
      onFailure.accept(left, cause);
    }
  }
}
