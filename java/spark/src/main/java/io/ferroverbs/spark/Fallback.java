package io.ferroverbs.spark;

import java.io.IOException;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Gives Spark's own client the blocks that we could not fetch. Only one that it then gets counts as
 * a fallback: if the executor is lost, Spark's failure says so in its usual way.
 */
final class Fallback {
  private static final Logger LOG = LoggerFactory.getLogger(FerroverbsPlugin.class);
  private static final String TROUBLE = "has fetched blocks by Spark's own client, not by RDMA";

  final BlockStoreClient sparks;

  private final Metrics metrics;
  private final Directory directory;
  private final AtomicBoolean isLogged = new AtomicBoolean();

  /**
   * Spark's client blocks while it connects, which the fetcher's thread must not. Spark's limits on
   * what a task has in flight bound these threads.
   */
  private final Executor threads =
      Executors.newCachedThreadPool(work -> Daemons.create("fallback", work));

  Fallback(BlockStoreClient sparks, Metrics metrics, Directory directory) {
    this.sparks = sparks;
    this.metrics = metrics;
    this.directory = directory;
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
            logOnce(cause);
            listener.onBlockFetchSuccess(name, block);
          }

          @Override
          public void onBlockFetchFailure(String name, Throwable failure) {
            listener.onBlockFetchFailure(name, failure);
          }
        };
    threads.execute(() -> sparks.fetchBlocks(host, port, executor, blocks, counting, files));
  }

  private void logOnce(Throwable cause) {
    if (!isLogged.getAndSet(true)) {
      LOG.warn("This executor {}. Further ones are only counted", TROUBLE, cause);
      try {
        directory.warn(TROUBLE, cause);
      } catch (IOException | RuntimeException failure) {
        LOG.debug("the driver was not told of the fallback", failure);
      }
    }
  }
}
