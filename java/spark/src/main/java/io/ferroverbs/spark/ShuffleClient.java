package io.ferroverbs.spark;

import com.codahale.metrics.MetricSet;
import java.io.IOException;
import java.util.Arrays;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.function.BiConsumer;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockPushingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.MergeFinalizerListener;
import org.apache.spark.network.shuffle.MergedBlocksMetaListener;
import org.apache.spark.network.shuffle.RetryingBlockTransferor;
import org.apache.spark.network.shuffle.checksum.Cause;
import org.apache.spark.network.util.TransportConf;

/** What Spark's shuffle reader calls. It fetches blocks, and leaves all else to Spark's client. */
final class ShuffleClient extends BlockStoreClient {
  /** Starts a fetch from an executor, or throws with the fetch untouched. */
  interface Route {
    void start(String executor, Fetch fetch) throws Exception;
  }

  private final Route route;
  private final Fallback fallback;
  private final BlockStoreClient sparks;
  private final boolean isStrict;
  private final Metrics metrics;

  ShuffleClient(
      Route route, Fallback fallback, Settings settings, TransportConf transport, Metrics metrics) {
    this.route = route;
    this.fallback = fallback;
    this.metrics = metrics;
    sparks = fallback.sparks;
    isStrict = settings.isStrict();
    transportConf = transport;
  }

  @Override
  public void fetchBlocks(
      String host,
      int port,
      String executor,
      String[] blocks,
      BlockFetchingListener listener,
      DownloadFileManager files) {
    if (!isStrict) {
      // Spark's client brings Spark's retries.
      fetch(
          executor,
          blocks,
          listener,
          files,
          (left, cause) -> fallback.fetch(host, port, executor, left, listener, files, cause));
      return;
    }
    RetryingBlockTransferor.BlockTransferStarter attempt =
        (wanted, retrying) -> {
          BlockFetchingListener each = (BlockFetchingListener) retrying;
          fetch(
              executor,
              wanted,
              each,
              files,
              (left, cause) -> fail(left, each, explain(executor, cause)));
        };
    new RetryingBlockTransferor(transportConf, attempt, blocks, listener).start();
  }

  static void fail(String[] blocks, BlockFetchingListener listener, Throwable cause) {
    for (String block : blocks) {
      listener.onBlockFetchFailure(block, cause);
    }
  }

  /** Spark knows a lack of memory by its class, and then asks for less at a time. */
  private static Throwable explain(String executor, Throwable cause) {
    String what = "ferroverbs could not fetch from executor " + executor;
    return cause instanceof OutOfMemoryError
        ? cause
        : new IOException(what + ", and " + Settings.PREFIX + "strict is set: " + cause, cause);
  }

  private void fetch(
      String executor,
      String[] blocks,
      BlockFetchingListener listener,
      DownloadFileManager files,
      BiConsumer<String[], Throwable> onFailure) {
    Fetch.Destination destination =
        files == null ? Sink.InMemory::new : (block, size) -> new Sink.OnDisk(files, transportConf);
    for (int at = 0; at < blocks.length; at += Wire.MOST_BLOCKS) {
      String[] some =
          Arrays.copyOfRange(blocks, at, Math.min(blocks.length, at + Wire.MOST_BLOCKS));
      Fetch fetch = new Fetch(some, destination, listener, onFailure, metrics);
      try {
        route.start(executor, fetch);
      } catch (InterruptedException killed) {
        Thread.currentThread().interrupt();
        fail(some, listener, killed);
      } catch (Exception failure) {
        fetch.fail(failure);
      }
    }
  }

  @Override
  public Cause diagnoseCorruption(
      String host,
      int port,
      String executor,
      int shuffle,
      long map,
      int reduce,
      long checksum,
      String algorithm) {
    return sparks.diagnoseCorruption(
        host, port, executor, shuffle, map, reduce, checksum, algorithm);
  }

  @Override
  public MetricSet shuffleMetrics() {
    return sparks.shuffleMetrics();
  }

  @Override
  public void setAppAttemptId(String attempt) {
    sparks.setAppAttemptId(attempt);
  }

  @Override
  public String getAppAttemptId() {
    return sparks.getAppAttemptId();
  }

  @Override
  public void getHostLocalDirs(
      String host, int port, String[] executors, CompletableFuture<Map<String, String[]>> found) {
    sparks.getHostLocalDirs(host, port, executors, found);
  }

  @Override
  public void pushBlocks(
      String host,
      int port,
      String[] blocks,
      ManagedBuffer[] buffers,
      BlockPushingListener listener) {
    sparks.pushBlocks(host, port, blocks, buffers, listener);
  }

  @Override
  public void finalizeShuffleMerge(
      String host, int port, int shuffle, int merge, MergeFinalizerListener listener) {
    sparks.finalizeShuffleMerge(host, port, shuffle, merge, listener);
  }

  @Override
  public void getMergedBlockMeta(
      String host,
      int port,
      int shuffle,
      int merge,
      int reduce,
      MergedBlocksMetaListener listener) {
    sparks.getMergedBlockMeta(host, port, shuffle, merge, reduce, listener);
  }

  @Override
  public boolean removeShuffleMerge(String host, int port, int shuffle, int merge) {
    return sparks.removeShuffleMerge(host, port, shuffle, merge);
  }

  /** The block manager closes its own client, and the plugin's shutdown all of ours. */
  @Override
  public void close() {}
}
