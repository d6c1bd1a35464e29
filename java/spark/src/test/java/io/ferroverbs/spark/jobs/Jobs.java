package io.ferroverbs.spark.jobs;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.apache.spark.sql.functions.expr;

import io.ferroverbs.examples.Executors;
import io.ferroverbs.examples.RemoteReads;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.stream.IntStream;
import org.apache.spark.HashPartitioner;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.Tuple2;

/** The application of the cluster tests. It runs the named jobs, and prints NAME=VALUE lines. */
public final class Jobs {
  private final SparkSession sql;
  private final JavaSparkContext spark;
  private final RemoteReads reads;

  public Jobs(SparkSession sql) throws Exception {
    this.sql = sql;
    spark = new JavaSparkContext(sql.sparkContext());
    reads = new RemoteReads(spark.sc());
    // With one executor nothing would be remote.
    Executors.ask(spark, () -> 0);
  }

  public static void main(String[] names) throws Exception {
    SparkSession sql = SparkSession.builder().getOrCreate();
    try {
      Jobs jobs = new Jobs(sql);
      for (String name : names) {
        jobs.run(name);
      }
      jobs.report();
    } finally {
      sql.stop();
    }
  }

  static void print(String name, Object value) {
    System.out.println(name + "=" + value);
  }

  static void printRows(String name, List<?> rows) {
    UUID digest = UUID.nameUUIDFromBytes(rows.toString().getBytes(UTF_8));
    print("result." + name, rows.size() + " rows " + digest);
  }

  public void report() throws Exception {
    print("remoteBytes", reads.bytes());
    Executors.metrics(spark).forEach(Jobs::print);
  }

  private void run(String name) throws Exception {
    switch (name) {
      case "sort" -> printRows(name, records().orderBy("text", "id").collectAsList());
      case "join" -> join();
      case "huge" -> huge();
      case "kill" -> Mishaps.kill(spark);
      case "corrupt" -> Mishaps.corrupt(spark);
      case "remove" -> Mishaps.remove(spark);
      case "tpch" -> Tpch.run(sql);
      default -> throw new IllegalArgumentException(name);
    }
  }

  private Dataset<Row> records() {
    return sql.range(0, 200_000, 1, 6).withColumn("text", expr("md5(string(id % 70001))"));
  }

  private void join() {
    Dataset<Row> other = records().where("id % 3 = 0").withColumnRenamed("id", "other");
    Dataset<Row> joined = records().join(other.hint("merge"), "text").orderBy("id", "other");
    printRows("join", joined.collectAsList());
    // Coalesced partitions are fetched in batches.
    print("isCoalesced", joined.queryExecution().executedPlan().toString().contains("coalesced"));
  }

  /** Each of two maps has one block of 2.1 GiB for the one reducer, so one of them is remote. */
  private void huge() {
    long intact =
        spark
            .parallelize(List.of(0, 1), 2)
            .flatMapToPair(
                map ->
                    IntStream.range(0, 2150).mapToObj(at -> new Tuple2<>(at, page(at))).iterator())
            .partitionBy(new HashPartitioner(1))
            .filter(record -> Arrays.equals(page(record._1()), record._2()))
            .count();
    print("result.huge", intact);
  }

  private static byte[] page(int number) {
    byte[] page = new byte[1 << 20];
    Arrays.fill(page, (byte) number);
    return page;
  }
}
