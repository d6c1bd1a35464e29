package io.ferroverbs.spark;

import com.codahale.metrics.Counter;
import com.codahale.metrics.Gauge;
import com.codahale.metrics.MetricRegistry;

/** What an executor shows in Spark's metrics. The manual says what each counts. */
final class Metrics {
  final Counter fetchedBlocks;
  final Counter fetchedBytes;
  final Counter fetches;
  final Counter fetchWaitNanos;
  final Counter failedFetches;
  final Counter fallbackBlocks;
  final Counter fallbackBytes;
  final Counter servedBlocks;
  final Counter servedBytes;
  final Counter memoryWaits;

  private final MetricRegistry registry;

  Metrics(MetricRegistry registry) {
    this.registry = registry;
    fetchedBlocks = registry.counter("fetchedBlocks");
    fetchedBytes = registry.counter("fetchedBytes");
    fetches = registry.counter("fetches");
    fetchWaitNanos = registry.counter("fetchWaitNanos");
    failedFetches = registry.counter("failedFetches");
    fallbackBlocks = registry.counter("fallbackBlocks");
    fallbackBytes = registry.counter("fallbackBytes");
    servedBlocks = registry.counter("servedBlocks");
    servedBytes = registry.counter("servedBytes");
    memoryWaits = registry.counter("memoryWaits");
  }

  void gauge(String name, Gauge<Long> value) {
    registry.register(name, value);
  }
}
