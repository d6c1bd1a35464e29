package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import java.io.IOException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * Keeps the outputs open that reducers are reading, since to open them is most of the work for a
 * small block. Spark does not tell when it removes a shuffle, so all are closed every second.
 */
final class MapOutputs {
  /** Each reducer goes through all outputs, so to replace the oldest would never find one again. */
  static final int MOST_KEPT = 256;

  /** Knows where Spark has written an output. */
  interface Locator {
    MapOutput.Paths locate(MapOutput.Id id) throws IOException;
  }

  private final Locator locator;
  private final Map<MapOutput.Id, MapOutput> kept = new HashMap<>();
  private int most = MOST_KEPT;

  MapOutputs(Locator locator) {
    this.locator = locator;
  }

  /** The caller closes it. */
  MapOutput open(MapOutput.Id id) throws IOException {
    synchronized (this) {
      MapOutput known = kept.get(id);
      if (known != null) {
        return known.retain();
      }
    }
    MapOutput output = new MapOutput(locator.locate(id));
    synchronized (this) {
      return kept.size() < most && kept.putIfAbsent(id, output) == null ? output.retain() : output;
    }
  }

  /** Closes those that it keeps, each as soon as nobody is reading it. */
  void clear() {
    List<MapOutput> all;
    synchronized (this) {
      all = List.copyOf(kept.values());
      kept.clear();
    }
    for (MapOutput output : all) {
      try {
        output.close();
      } catch (IOException failure) {
        LOG.debug("a shuffle file did not close", failure);
      }
    }
  }

  /** Keeps none from now on. */
  synchronized void close() {
    most = 0;
    clear();
  }
}
