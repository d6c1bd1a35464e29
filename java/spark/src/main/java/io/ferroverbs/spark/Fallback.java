package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;
import static java.util.concurrent.TimeUnit.MINUTES;

import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.BiConsumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;

/**
 * Gives Spark's own client the blocks that we could not fetch. Only one that it then gets counts as
 * a fallback: if the executor is lost, Spark's failure says so in its usual way.
 */
final class Fallback {
  private static final int MOST_THREADS = 32;
  private static final String TROUBLE = "has fetched blocks by Spark's own client, not by RDMA";

  final BlockStoreClient sparks;

  private final Metrics metrics;
  private final BiConsumer<String, Throwable> warn;
  private final AtomicBoolean isLogged = new AtomicBoolean();

  /** Spark's client blocks while it connects, which the fetcher's thread must not. */
  private final ThreadPoolExecutor threads =
      new ThreadPoolExecutor(
          MOST_THREADS,
          MOST_THREADS,
          1,
          MINUTES,
          new LinkedBlockingQueue<>(),
          work -> Daemons.create("fallback", work));

  Fallback(BlockStoreClient sparks, Metrics metrics, BiConsumer<String, Throwable> warn) {
    this.sparks = sparks;
    this.metrics = metrics;
    this.warn = warn;
    threads.allowCoreThreadTimeOut(true);
  }

  void fetch(
      String host,
      int port,
      String executor,
      String[] blocks,
      BlockFetchingListener listener,
      DownloadFileManager files,
      Throwable cause) {
    LOG.debug("ferroverbs could not fetch from executor {}", executor, cause);
    BlockFetchingListener counting =
        new BlockFetchingListener() {
          @Override
          public void onBlockFetchSuccess(String name, ManagedBuffer block) {
            metrics.fallbackBlocks.inc();
            metrics.fallbackBytes.inc(block.size());
            if (!isLogged.getAndSet(true)) {
              warn.accept(TROUBLE, cause);
            }
            listener.onBlockFetchSuccess(name, block);
          }

          @Override
          public void onBlockFetchFailure(String name, Throwable failure) {
            listener.onBlockFetchFailure(name, failure);
          }
        };
    try {
      threads.execute(() -> sparks.fetchBlocks(host, port, executor, blocks, counting, files));
    } catch (OutOfMemoryError noThread) {
      ShuffleClient.fail(blocks, listener, noThread);
    }
  }
}
