package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode;
import java.time.Duration;
import java.util.Locale;

/**
 * One measurement of {@code perf}, which has a connection of its own.
 *
 * @param depth how many requests a bandwidth trial keeps in flight
 * @param isLast whether the client's run ends with it
 */
record Trial(
    Operation operation, Metric metric, int size, int depth, Duration time, boolean isLast) {
  static final int MOST_SIZE = 1 << 30;

  /** The server posts half as many receives again, and a default queue pair takes 400. */
  static final int MOST_DEPTH = 256;

  /** Several lists cross whatever the time asked for, so large requests get shorter ones. */
  private static final int MOST_LIST_BYTES = 64 << 20;

  /** Three lists for the warm-up, three for the measurement, and the read that checks the data. */
  private static final int LISTS_BEYOND_TIME = 7;

  /** About gigabit Ethernet. */
  private static final long SLOW_BYTES_PER_MILLISECOND = 100_000;

  enum Operation {
    SEND(Opcode.IBV_WR_SEND),
    WRITE(Opcode.IBV_WR_RDMA_WRITE),
    READ(Opcode.IBV_WR_RDMA_READ);

    final Opcode opcode;

    Operation(Opcode opcode) {
      this.opcode = opcode;
    }

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  enum Metric {
    LATENCY,
    BANDWIDTH;

    @Override
    public String toString() {
      return name().toLowerCase(Locale.ROOT);
    }
  }

  Trial {
    if (size < 1 || size > MOST_SIZE) {
      throw new IllegalArgumentException("the size " + size + " is not from 1 byte to 1 GiB");
    }
    if (depth < 2 || depth > MOST_DEPTH) {
      throw new IllegalArgumentException("the depth " + depth + " is not from 2 to " + MOST_DEPTH);
    }
  }

  /** Returns how many requests are posted together. Two such lists are in flight. */
  int batch() {
    return metric == Metric.LATENCY ? 1 : Math.max(1, Math.min(depth / 2, MOST_LIST_BYTES / size));
  }

  /** Returns how long a slow link may need for what is posted regardless of the clock. */
  Duration overrun() {
    return Duration.ofMillis(
        (long) LISTS_BEYOND_TIME * batch() * size / SLOW_BYTES_PER_MILLISECOND);
  }

  /** Returns how long the client runs before it measures, so that the JVM has compiled the loop. */
  Duration warmUp() {
    return Duration.ofMillis(Math.min(time.toMillis() / 2, 1000));
  }

  /** Tells whether the server answers each request with one of the same kind. */
  boolean isPingPong() {
    return metric == Metric.LATENCY && operation != Operation.READ;
  }

  Trial asLast() {
    return new Trial(operation, metric, size, depth, time, true);
  }

  @Override
  public String toString() {
    return operation + " " + metric + ", " + Quantities.bytes(size);
  }
}
