package io.ferroverbs.spark;

import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Has executors fetch shuffle blocks by RDMA read. Put this jar on the class path, and give {@code
 * --conf spark.plugins=io.ferroverbs.spark.FerroverbsPlugin}.
 */
public final class FerroverbsPlugin implements SparkPlugin {
  static final Logger LOG = LoggerFactory.getLogger(FerroverbsPlugin.class);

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
