package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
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

  private static final int MAGIC = 0x46_56_50_46;
  private static final byte VERSION = 1;
  private static final int HEADER = Integer.BYTES + 1;
  private static final int BYTES =
      HEADER + 3 + 3 * Integer.BYTES + 2 * (Long.BYTES + Integer.BYTES);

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

  /** What each end passes as private data: the trial, and where its own memory is. */
  record Greeting(Trial trial, Link.Remote outbox, Link.Remote inbox) {
    /** The answer to what could not be read, from which the client learns the version. */
    static byte[] refusal() {
      return ByteBuffer.allocate(HEADER).putInt(MAGIC).put(VERSION).array();
    }

    byte[] encode() {
      return ByteBuffer.allocate(BYTES)
          .put(refusal())
          .put((byte) trial.operation.ordinal())
          .put((byte) trial.metric.ordinal())
          .put((byte) (trial.isLast ? 1 : 0))
          .putInt(trial.size)
          .putInt(trial.depth)
          .putInt((int) trial.time.toMillis())
          .putLong(outbox.address())
          .putInt(outbox.key())
          .putLong(inbox.address())
          .putInt(inbox.key())
          .array();
    }

    static Greeting decode(String peer, byte[] privateData) throws IOException {
      // Adapters pad private data with zeroes, so what is missing reads the same everywhere.
      ByteBuffer bytes = ByteBuffer.wrap(Arrays.copyOf(privateData, BYTES));
      if (bytes.getInt() != MAGIC) {
        throw new IOException(peer + " is not ferroverbs perf");
      }
      byte version = bytes.get();
      if (version != VERSION) {
        throw new IOException(
            peer + " speaks version " + version + " of perf's protocol, and this end " + VERSION);
      }
      try {
        Operation operation = Operation.values()[bytes.get()];
        Metric metric = Metric.values()[bytes.get()];
        boolean isLast = bytes.get() != 0;
        return new Greeting(
            new Trial(
                operation,
                metric,
                bytes.getInt(),
                bytes.getInt(),
                Duration.ofMillis(bytes.getInt()),
                isLast),
            new Link.Remote(bytes.getLong(), bytes.getInt()),
            new Link.Remote(bytes.getLong(), bytes.getInt()));
      } catch (IndexOutOfBoundsException | IllegalArgumentException nonsense) {
        throw new IOException(peer + " names no valid trial: " + nonsense.getMessage(), nonsense);
      }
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
    return metric == Metric.LATENCY ? 1 : depth / 2;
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
