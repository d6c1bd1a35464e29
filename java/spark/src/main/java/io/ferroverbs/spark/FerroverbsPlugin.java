package io.ferroverbs.spark;

import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;

/**
 * Has executors fetch shuffle blocks by RDMA read. Put this jar on the class path, and give {@code
 * --conf spark.plugins=io.ferroverbs.spark.FerroverbsPlugin}.
 */
public final class FerroverbsPlugin implements SparkPlugin {
  /** Spark calls this. */
  public FerroverbsPlugin() {}

  @Override
  public DriverPlugin driverPlugin() {
    return new DriverSide();
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorSide();
  }
}
