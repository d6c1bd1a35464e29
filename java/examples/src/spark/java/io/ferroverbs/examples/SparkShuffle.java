package io.ferroverbs.examples;

import java.util.List;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Runs a join on stock Spark, and again with the plugin, which is the only difference. */
public final class SparkShuffle {
  private static final String QUERY =
      """
      SELECT /*+ MERGE(c) */ c.id % 5 AS region, count(*) AS orders, sum(o.amount) AS amount,
        max(o.note) AS note
      FROM (SELECT id % 100000 AS customer, id % 97 AS amount, md5(string(id)) AS note
            FROM range(0, 1000000, 1, 8)) o
      JOIN range(0, 100000, 1, 4) c ON o.customer = c.id
      GROUP BY region ORDER BY region
      """;

  private record Outcome(List<Row> rows, long remoteBytes, Map<String, Long> metrics) {}

  private SparkShuffle() {}

  /** Fails if the results differ, or if any remote byte went another way. */
  public static void main(String[] arguments) throws Exception {
    Outcome stock = run(new SparkConf());
    Outcome ours = run(new SparkConf().set("spark.plugins", Executors.PLUGIN));
    ours.rows.forEach(System.out::println);
    if (!ours.rows.equals(stock.rows)) {
      throw new IllegalStateException("stock Spark gives other rows: " + stock.rows);
    }
    System.out.println("Stock Spark gives the same " + stock.rows.size() + " rows.");
    long moved = ours.metrics.getOrDefault("fetchedBytes", 0L);
    System.out.printf(
        "Spark has read %,d bytes from other executors, and ferroverbs has moved %,d.%n",
        ours.remoteBytes, moved);
    if (moved == 0 || moved != ours.remoteBytes) {
      throw new IllegalStateException("not all went through ferroverbs: " + ours.metrics);
    }
  }

  private static Outcome run(SparkConf conf) throws Exception {
    SparkSession spark = SparkSession.builder().config(conf).getOrCreate();
    try {
      RemoteReads reads = new RemoteReads(spark.sparkContext());
      List<Row> rows = spark.sql(QUERY).collectAsList();
      return new Outcome(
          rows, reads.bytes(), Executors.metrics(new JavaSparkContext(spark.sparkContext())));
    } finally {
      spark.stop();
    }
  }
}
