package io.ferroverbs.benchmarks.spark;

import io.ferroverbs.examples.Executors;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.rdd.RDD;
import org.apache.spark.storage.BlockManagerId;
import org.apache.spark.util.CollectionAccumulator;

/**
 * Measures the CPU time of both executors while each fetches the other's blocks. It asks as Spark's
 * reader does, in requests of up to 9.6 MiB with five in flight, and decodes nothing.
 */
public final class FetchAlone {
  private static final int MAPS = 64;
  private static final int MAP_BYTES = 8 << 20;
  private static final int REQUEST_BYTES = (48 << 20) / 5;
  private static final int IN_FLIGHT = 5;
  private static final Duration WARM_UP = Duration.ofSeconds(8);
  private static final Duration SAMPLE = Duration.ofSeconds(5);

  private record Output(BlockManagerId owner, long map) implements Serializable {}

  private record Shuffle(int id, List<Output> outputs, int reducers, int blockBytes)
      implements Serializable {}

  private FetchAlone() {}

  /** Prints seconds for each GB, by the blocks' KiB. */
  public static void main(String[] arguments) throws Exception {
    try (JavaSparkContext spark =
        Shuffles.start(new SparkConf().set("spark.shuffle.compress", "false"))) {
      // An unreachable shuffle would be removed.
      List<RDD<?>> kept = new ArrayList<>();
      for (int kib : List.of(4096, 256, 8)) {
        Shuffle shuffle = write(spark, kib << 10, kept);
        fetchOnBoth(spark, shuffle, WARM_UP);
        long before = cpuNanos(spark);
        long bytes = fetchOnBoth(spark, shuffle, SAMPLE);
        System.out.println("cpu." + kib + "=" + (double) (cpuNanos(spark) - before) / bytes);
      }
    }
  }

  private static Shuffle write(JavaSparkContext spark, int blockBytes, List<RDD<?>> kept) {
    int reducers = MAP_BYTES / blockBytes;
    CollectionAccumulator<Output> outputs = spark.sc().collectionAccumulator();
    RDD<?> shuffled =
        Shuffles.records(spark, MAPS, reducers, blockBytes)
            .mapPartitionsToPair(
                records -> {
                  BlockManagerId own = SparkEnv.get().blockManager().blockManagerId();
                  outputs.add(new Output(own, TaskContext.get().taskAttemptId()));
                  return records;
                })
            .partitionBy(new HashPartitioner(reducers))
            .rdd();
    shuffled.first();
    kept.add(shuffled);
    return new Shuffle(kept.size() - 1, new ArrayList<>(outputs.value()), reducers, blockBytes);
  }

  private static long cpuNanos(JavaSparkContext spark) throws InterruptedException {
    Map<String, Duration> each =
        Executors.ask(spark, () -> ProcessHandle.current().info().totalCpuDuration().orElseThrow());
    return each.values().stream().mapToLong(Duration::toNanos).sum();
  }

  private static long fetchOnBoth(JavaSparkContext spark, Shuffle shuffle, Duration time) {
    return spark.parallelize(List.of(0, 1), 2).map(any -> fetch(shuffle, time)).reduce(Long::sum);
  }

  /** Returns how many bytes it has fetched. */
  private static long fetch(Shuffle shuffle, Duration time) throws Exception {
    List<Output> theirs = new ArrayList<>(shuffle.outputs);
    theirs.removeIf(it -> it.owner.executorId().equals(SparkEnv.get().executorId()));
    BlockManagerId other = theirs.get(0).owner;
    List<String[]> requests = requests(shuffle, theirs);
    int each = requests.get(0).length;
    Arrivals arrivals = new Arrivals();
    long deadline = System.nanoTime() + time.toNanos();
    long bytes = 0;
    for (int sent = 0, taken = 0; ; taken++) {
      for (; sent - taken < IN_FLIGHT && System.nanoTime() - deadline < 0; sent++) {
        String[] blocks = requests.get(sent % requests.size());
        SparkEnv.get()
            .blockManager()
            .blockStoreClient()
            .fetchBlocks(other.host(), other.port(), other.executorId(), blocks, arrivals, null);
      }
      if (taken == sent) {
        return bytes;
      }
      for (int block = 0; block < each; block++) {
        bytes += arrivals.take(shuffle.blockBytes);
      }
    }
  }

  /** All have the same number of blocks. */
  private static List<String[]> requests(Shuffle shuffle, List<Output> outputs) {
    List<String> blocks = new ArrayList<>();
    for (int reducer = 0; reducer < shuffle.reducers; reducer++) {
      for (Output output : outputs) {
        blocks.add("shuffle_" + shuffle.id + "_" + output.map + "_" + reducer);
      }
    }
    int each = REQUEST_BYTES / shuffle.blockBytes;
    List<String[]> requests = new ArrayList<>();
    for (int at = 0; at + each <= blocks.size(); at += each) {
      requests.add(blocks.subList(at, at + each).toArray(String[]::new));
    }
    return requests;
  }

  /** Hands each block to the task's thread, as Spark's reader has it done. */
  private static final class Arrivals implements BlockFetchingListener {
    private final BlockingQueue<Object> queue = new LinkedBlockingQueue<>();

    @Override
    public void onBlockFetchSuccess(String name, ManagedBuffer block) {
      queue.add(block.retain());
    }

    @Override
    public void onBlockFetchFailure(String name, Throwable cause) {
      queue.add(cause);
    }

    long take(int least) throws InterruptedException {
      Object arrival = queue.take();
      if (!(arrival instanceof ManagedBuffer block) || block.size() < least) {
        throw new IllegalStateException("this has come in place of a block: " + arrival);
      }
      long size = block.size();
      block.release();
      return size;
    }
  }
}
