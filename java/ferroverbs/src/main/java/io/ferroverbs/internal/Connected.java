package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Keeps connected queue pairs from the collector, and with them their domains and regions. A peer
 * may be reading or writing those while this program holds no reference at all.
 */
public final class Connected {
  private static final Map<QueuePair, Object> KEPT = new ConcurrentHashMap<>();

  private Connected() {}

  /** {@code holder} is whatever else the connection needs to stay up. */
  public static void keep(QueuePair queuePair, Object holder) {
    KEPT.putIfAbsent(queuePair, holder);
    if (queuePair.isClosed()) {
      forget(queuePair);
    }
  }

  public static void forget(QueuePair queuePair) {
    KEPT.remove(queuePair);
  }
}
