package io.ferroverbs.examples;

import java.util.concurrent.TimeoutException;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** Counts the shuffle bytes that Spark says its tasks have read from other executors. */
public final class RemoteReads extends SparkListener {
  private final SparkContext spark;
  private final AtomicLong bytes = new AtomicLong();

  /** Starts to count. */
  public RemoteReads(SparkContext spark) {
    this.spark = spark;
    spark.addSparkListener(this);
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    if (end.taskMetrics() != null) {
      bytes.addAndGet(end.taskMetrics().shuffleReadMetrics().remoteBytesRead());
    }
  }

  /** Returns the bytes of all jobs that have ended. */
  public long bytes() throws TimeoutException {
    spark.listenerBus().waitUntilEmpty();
    return bytes.get();
  }
}
