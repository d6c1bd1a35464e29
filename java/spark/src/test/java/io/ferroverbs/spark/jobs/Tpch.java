package io.ferroverbs.spark.jobs;

import io.trino.tpch.TpchColumn;
import io.trino.tpch.TpchEntity;
import io.trino.tpch.TpchTable;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Collectors;
import java.util.stream.StreamSupport;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.SparkSession;

/** The 22 queries of TPC-H. The first run generates the tables, and later ones find them. */
final class Tpch {
  private static final double SCALE = 0.1;
  private static final List<Integer> PARTS = List.of(1, 2, 3, 4);

  private Tpch() {}

  static void run(SparkSession sql) throws IOException {
    for (TpchTable<?> table : TpchTable.getTables()) {
      Path files = Path.of(sql.conf().get("spark.test.tables"), table.getTableName());
      if (!Files.exists(files)) {
        generate(sql, table, files);
      }
      sql.read().parquet(files.toString()).createOrReplaceTempView(table.getTableName());
    }
    for (int query = 1; query <= 22; query++) {
      String text = Files.readString(Path.of("java/spark/build/queries/tpch/q" + query + ".sql"));
      Jobs.printRows("q" + query, sql.sql(text).collectAsList());
    }
  }

  private static void generate(SparkSession sql, TpchTable<?> table, Path files) {
    String name = table.getTableName();
    JavaRDD<String> lines =
        new JavaSparkContext(sql.sparkContext())
            .parallelize(PARTS, PARTS.size())
            .flatMap(
                part ->
                    StreamSupport.stream(
                            TpchTable.getTable(name)
                                .createGenerator(SCALE, part, PARTS.size())
                                .spliterator(),
                            false)
                        .map(TpchEntity::toLine)
                        .iterator());
    String schema = table.getColumns().stream().map(Tpch::define).collect(Collectors.joining(","));
    sql.read()
        .schema(schema)
        .option("sep", "|")
        .csv(sql.createDataset(lines.rdd(), Encoders.STRING()))
        .write()
        .parquet(files.toString());
  }

  /** Sums of decimals do not depend on the order in which blocks arrive. */
  private static String define(TpchColumn<?> column) {
    return column.getColumnName()
        + switch (column.getType().getBase()) {
          case IDENTIFIER -> " bigint";
          case INTEGER -> " int";
          case DATE -> " date";
          case DOUBLE -> " decimal(15, 2)";
          case VARCHAR -> " string";
        };
  }
}
