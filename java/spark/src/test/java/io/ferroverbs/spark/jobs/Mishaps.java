package io.ferroverbs.spark.jobs;

import io.ferroverbs.examples.Executors;
import java.io.File;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.FetchFailed;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.storage.ShuffleDataBlockId;
import scala.Tuple2;

/** Jobs in which something happens to a shuffle. Each counts its intact records. */
public final class Mishaps {
  private static final int MAPS = 8;
  private static final int RECORDS = 4000;

  public static final int INTACT = MAPS * RECORDS;

  private Mishaps() {}

  private static byte[] value(int key) {
    byte[] value = new byte[1000];
    new Random(key).nextBytes(value);
    return value;
  }

  /** A second reducer could learn of a loss from the driver, before any fetch had failed. */
  private static JavaPairRDD<Integer, byte[]> shuffle(JavaSparkContext spark) {
    return spark
        .parallelize(IntStream.range(0, MAPS).boxed().toList(), MAPS)
        .flatMapToPair(
            map ->
                IntStream.range(map * RECORDS, (map + 1) * RECORDS)
                    .mapToObj(key -> new Tuple2<>(key, value(key)))
                    .iterator())
        .partitionBy(new HashPartitioner(1));
  }

  private static void countIntact(JavaSparkContext spark, JavaPairRDD<Integer, byte[]> records)
      throws Exception {
    List<String> failures = new CopyOnWriteArrayList<>();
    spark
        .sc()
        .addSparkListener(
            new SparkListener() {
              @Override
              public void onTaskEnd(SparkListenerTaskEnd end) {
                if (end.reason() instanceof FetchFailed failure) {
                  failures.add(failure.message().replace('\n', ' '));
                }
              }
            });
    long intact = records.filter(it -> Arrays.equals(value(it._1()), it._2())).keys().count();
    spark.sc().listenerBus().waitUntilEmpty();
    Jobs.print("intact", intact);
    Jobs.print("fetchFailures", failures);
  }

  /** The reducer kills the other executor, once it has a block from it. */
  static void kill(JavaSparkContext spark) throws Exception {
    List<Long> processes =
        new ArrayList<>(Executors.ask(spark, () -> ProcessHandle.current().pid()).values());
    countIntact(
        spark,
        shuffle(spark)
            .mapPartitionsToPair(
                records -> {
                  TaskContext task = TaskContext.get();
                  if (task.stageAttemptNumber() + task.attemptNumber() == 0) {
                    while (Executors.ownMetrics().get("fetchedBlocks") == 0) {
                      Thread.sleep(10);
                    }
                    processes.remove(ProcessHandle.current().pid());
                    ProcessHandle other = ProcessHandle.of(processes.get(0)).orElseThrow();
                    other.destroyForcibly();
                    other.onExit().join();
                  }
                  return records;
                }));
  }

  /** Every map output is changed on the disk. */
  static void corrupt(JavaSparkContext spark) throws Exception {
    JavaPairRDD<Integer, byte[]> records = shuffle(spark);
    records.count();
    Executors.ask(spark, Mishaps::garbleOutputs);
    countIntact(spark, records);
  }

  private static int garbleOutputs() throws IOException {
    for (long map = 0; map < 1000; map++) {
      File data =
          SparkEnv.get()
              .blockManager()
              .diskBlockManager()
              .getFile(new ShuffleDataBlockId(0, map, 0));
      if (data.exists()) {
        try (RandomAccessFile file = new RandomAccessFile(data, "rw")) {
          file.seek(100_000);
          file.writeLong(0);
        }
      }
    }
    return 0;
  }

  /** Prints what the executors hold while a shuffle is read, and once it has been removed. */
  static void remove(JavaSparkContext spark) throws Exception {
    JavaPairRDD<Integer, byte[]> records = shuffle(spark);
    countIntact(spark, records);
    Jobs.print("heldBefore", held(spark));
    records.rdd().cleanShuffleDependencies(true);
    for (int tries = 0; tries < 100 && held(spark) > 0; tries++) {
      Thread.sleep(200);
    }
    Jobs.print("heldAfter", held(spark));
  }

  private static long held(JavaSparkContext spark) throws InterruptedException {
    Map<String, Long> each =
        Executors.ask(
            spark,
            () -> {
              try (Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
                return descriptors.filter(Mishaps::isOfShuffle).count();
              }
            });
    return each.values().stream().mapToLong(it -> it).sum();
  }

  private static boolean isOfShuffle(Path descriptor) {
    try {
      return Files.readSymbolicLink(descriptor).toString().matches(".*(/shuffle_|-region).*");
    } catch (IOException closed) {
      return false;
    }
  }
}
