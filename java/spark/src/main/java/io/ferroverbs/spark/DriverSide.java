package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import java.util.Map;
import java.util.Optional;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerExecutorRemoved;

/** Decides whether the plugin is on, and tells executors of each other. It opens no device. */
final class DriverSide implements DriverPlugin {
  /** What the executors are given if they are to start. */
  static final Map<String, String> ON = Map.of("on", "true");

  private final Registry registry = new Registry(LOG::warn);

  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    Settings settings = Settings.of(context.conf());
    Optional<String> obstacle = Obstacles.find(context.conf(), spark.version());
    if (spark.isLocal()) {
      LOG.warn("ferroverbs stays off: in local mode no block is remote");
      return Map.of();
    } else if (obstacle.isPresent() && settings.isStrict()) {
      throw new IllegalStateException(
          Settings.PREFIX + "strict is set, and ferroverbs cannot be used: " + obstacle.get());
    } else if (obstacle.isPresent()) {
      LOG.warn("ferroverbs stays off: {}", obstacle.get());
      return Map.of();
    }
    String manager = context.conf().get("spark.shuffle.manager", "sort");
    if (!manager.matches("(?i)(tungsten-)?sort|.*\\.SortShuffleManager")) {
      LOG.warn("ferroverbs moves only what {} fetches with Spark's own reader", manager);
    }
    spark.addSparkListener(
        new SparkListener() {
          @Override
          public void onExecutorRemoved(SparkListenerExecutorRemoved removal) {
            registry.remove(removal.executorId());
          }
        });
    LOG.info("ferroverbs is on, with {}", settings);
    return ON;
  }

  @Override
  public Object receive(Object message) {
    return registry.answer((String[]) message);
  }
}
