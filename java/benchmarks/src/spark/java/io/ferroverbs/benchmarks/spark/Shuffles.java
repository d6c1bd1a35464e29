package io.ferroverbs.benchmarks.spark;

import java.util.Collections;
import java.util.Random;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import scala.Tuple2;

/** What the jobs have in common. */
final class Shuffles {
  private Shuffles() {}

  static JavaSparkContext start(SparkConf conf) {
    return new JavaSparkContext(
        conf.set("spark.serializer", "org.apache.spark.serializer.KryoSerializer"));
  }

  /** Each map has so many records of random bytes, whose keys count from zero. */
  static JavaPairRDD<Integer, byte[]> records(
      JavaSparkContext spark, int maps, int records, int length) {
    return spark
        .parallelize(Collections.nCopies(maps, 0), maps)
        .flatMapToPair(
            any -> {
              // Longer than a codec's window, so that nothing compresses.
              byte[][] values = new byte[Math.min(records, (4 << 20) / length)][length];
              Random random = new Random(1);
              for (byte[] value : values) {
                random.nextBytes(value);
              }
              return IntStream.range(0, records)
                  .mapToObj(key -> new Tuple2<>(key, values[key % values.length]))
                  .iterator();
            });
  }
}
