package io.ferroverbs.benchmarks.spark;

import java.util.Arrays;
import org.apache.spark.HashPartitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Times a job that writes 500 MB of records, shuffles them, and reads each. */
public final class ShuffleHeavy {
  private static final int MAPS = 16;
  private static final int REDUCERS = 50;
  private static final int RECORDS = 31_250;
  private static final int LENGTH = 1000;
  private static final int WARM_UPS = 4;
  private static final int SAMPLES = 7;

  private ShuffleHeavy() {}

  /** Prints the median. */
  public static void main(String[] arguments) {
    try (JavaSparkContext spark = Shuffles.start(new SparkConf())) {
      double[] seconds = new double[WARM_UPS + SAMPLES];
      Arrays.setAll(seconds, run -> time(spark));
      Arrays.sort(seconds, WARM_UPS, seconds.length);
      System.out.println("seconds=" + seconds[WARM_UPS + SAMPLES / 2]);
    }
  }

  private static double time(JavaSparkContext spark) {
    long start = System.nanoTime();
    var shuffled =
        Shuffles.records(spark, MAPS, RECORDS, LENGTH).partitionBy(new HashPartitioner(REDUCERS));
    long bytes = shuffled.map(record -> (long) record._2().length).reduce(Long::sum);
    double seconds = (System.nanoTime() - start) / 1e9;
    if (bytes != (long) MAPS * RECORDS * LENGTH) {
      throw new IllegalStateException(bytes + " bytes have arrived");
    }
    shuffled.rdd().cleanShuffleDependencies(true);
    return seconds;
  }
}
