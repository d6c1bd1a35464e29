package io.ferroverbs.examples;

import com.codahale.metrics.Counter;
import com.codahale.metrics.Gauge;
import com.codahale.metrics.Metric;
import com.codahale.metrics.MetricRegistry;
import java.lang.reflect.Field;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeMap;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.Function0;
import org.apache.spark.metrics.MetricsSystem;
import scala.Tuple2;

/** Looks into the two executors of a local cluster. */
public final class Executors {
  /** The plugin's class, which also names its metrics. */
  public static final String PLUGIN = "io.ferroverbs.spark.FerroverbsPlugin";

  private static final int COUNT = 2;
  private static final int MOST_ATTEMPTS = 600;

  private Executors() {}

  /** Returns what a function gives in each, by its id. It may run more than once in either. */
  public static <T> Map<String, T> ask(JavaSparkContext spark, Function0<T> question)
      throws InterruptedException {
    Map<String, T> answers = new HashMap<>();
    for (int attempt = 0; answers.size() < COUNT; attempt++) {
      if (attempt == MOST_ATTEMPTS) {
        throw new IllegalStateException("only executors " + answers.keySet() + " have answered");
      }
      Thread.sleep(attempt == 0 ? 0 : 100);
      spark
          .parallelize(Collections.nCopies(COUNT, 0), COUNT)
          .map(any -> new Tuple2<>(SparkEnv.get().executorId(), question.call()))
          .collect()
          .forEach(answer -> answers.put(answer._1(), answer._2()));
    }
    return answers;
  }

  /** Returns the plugin's metrics, summed over the executors. */
  public static Map<String, Long> metrics(JavaSparkContext spark) throws InterruptedException {
    Map<String, Long> sums = new TreeMap<>();
    for (Map<String, Long> own : ask(spark, Executors::ownMetrics).values()) {
      own.forEach((name, value) -> sums.merge(name, value, Long::sum));
    }
    return sums;
  }

  /** Returns the metrics of the executor that it is called in. */
  public static Map<String, Long> ownMetrics() throws ReflectiveOperationException {
    // A deployment reads these through one of Spark's sinks.
    Field field = MetricsSystem.class.getDeclaredField("registry");
    field.setAccessible(true);
    MetricRegistry registry = (MetricRegistry) field.get(SparkEnv.get().metricsSystem());
    Map<String, Long> own = new HashMap<>();
    registry
        .getMetrics()
        .forEach(
            (name, metric) -> {
              if (name.contains(PLUGIN)) {
                own.put(name.substring(name.lastIndexOf('.') + 1), valueOf(metric));
              }
            });
    return own;
  }

  private static long valueOf(Metric metric) {
    return metric instanceof Counter counter
        ? counter.getCount()
        : (Long) ((Gauge<?>) metric).getValue();
  }
}
