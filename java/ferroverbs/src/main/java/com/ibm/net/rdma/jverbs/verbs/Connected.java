package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Handle;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Keeps connected queue pairs from the collector, and with them their domains and regions. A peer
 * may be reading or writing those while this program holds no reference at all.
 */
final class Connected {
  /** Asking an adapter is slow, so a sweep is followed by a rest this many times as long. */
  private static final int REST = 20;

  private static final Map<QueuePair, Object> KEPT = new ConcurrentHashMap<>();

  static {
    sweepAfter(System.nanoTime());
  }

  private Connected() {}

  static void keep(QueuePair queuePair, Object holder) {
    KEPT.merge(queuePair, holder, (first, second) -> first);
    if (queuePair.isClosed()) {
      forget(queuePair);
    }
  }

  static void forget(QueuePair queuePair) {
    KEPT.remove(queuePair);
  }

  /** A program that has forgotten a connection never takes the event that tells of its end. */
  private static void sweepAfter(long due) {
    Handle.afterCollection(
        () -> {
          long start = System.nanoTime();
          boolean isDue = start - due >= 0;
          if (isDue) {
            for (QueuePair known : KEPT.keySet()) {
              // Atomic, or one that is being connected anew could be let go.
              KEPT.computeIfPresent(known, (it, holder) -> hasEnded(it) ? null : holder);
            }
          }
          sweepAfter(isDue ? start + REST * (System.nanoTime() - start) : due);
        });
  }

  private static boolean hasEnded(QueuePair queuePair) {
    try {
      QueuePair.State state = queuePair.query().getState();
      DeviceAttribute.Transport transport = queuePair.getContext().queryDevice().getTransport();
      // Soft-iWARP reports a disconnected queue pair as drained.
      return state == QueuePair.State.IBV_QPS_ERR
          || state == QueuePair.State.IBV_QPS_SQD
              && transport == DeviceAttribute.Transport.IBV_TRANSPORT_IWARP;
    } catch (IOException unknown) {
      return false;
    }
  }
}
