package io.ferroverbs.cli;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import java.io.IOException;
import java.time.Duration;
import org.HdrHistogram.Histogram;

/** The measuring end of a trial. */
final class PerfClient extends PerfConnection {
  private static final int SIGNIFICANT_DIGITS = 3;

  private PostReceiveMethod receive;
  private PostSendMethod requests;
  private PostSendMethod fence;
  private long round;

  /** The histogram has the nanoseconds of each round, and is empty for a bandwidth trial. */
  record Measurement(long operations, long nanos, Histogram rounds) {}

  PerfClient(Connections<?> group, ConnectionId id, Trial trial) throws IOException {
    super(group, id);
    this.trial = trial;
  }

  @Override
  byte[] prepare() throws IOException {
    byte[] greeting = setUp(trial);
    receive = prepareReceives(1, inbox);
    // For two answers, and one to spare so that posting the next can wait until after a round.
    receive.executeOrThrow().executeOrThrow().executeOrThrow();
    return greeting;
  }

  Measurement measure(Progress progress) throws IOException {
    Greeting server = Greeting.decode(peer(), getPeerPrivateData());
    boolean reads = trial.operation() == Trial.Operation.READ;
    requests =
        prepareList(
            trial.batch(),
            trial.operation().opcode,
            reads ? inbox : outbox,
            trial.size(),
            reads ? server.outbox() : server.inbox());
    // Soft-iWARP gives a read with no element the length of an earlier one.
    fence = prepareList(1, IBV_WR_RDMA_READ, inbox, 1, server.outbox());
    runFor(trial.warmUp(), progress);
    Measurement measurement = runFor(trial.time(), progress);
    if (!reads) {
      clearInbox();
      complete(prepareList(1, IBV_WR_RDMA_READ, inbox, trial.size(), server.inbox()));
    }
    if (!incoming.equals(outgoing)) {
      throw new IOException(trial + ": the data differs from byte " + incoming.mismatch(outgoing));
    }
    takeLeave();
    return measurement;
  }

  private Measurement runFor(Duration time, Progress progress) throws IOException {
    Histogram rounds = new Histogram(SIGNIFICANT_DIGITS);
    long first = round;
    long start = System.nanoTime();
    long now;
    do {
      if (trial.metric() == Trial.Metric.LATENCY) {
        long before = System.nanoTime();
        roundTrip();
        now = System.nanoTime();
        rounds.recordValue(now - before);
      } else {
        stream();
        now = System.nanoTime();
      }
      progress.update(now, round * trial.batch());
    } while (now - start < time.toNanos());
    // On iWARP a completion only says that the data has left. A read behind it proves it is placed.
    complete(fence);
    return new Measurement((round - first) * trial.batch(), System.nanoTime() - start, rounds);
  }

  private void roundTrip() throws IOException {
    round++;
    if (trial.operation() == Trial.Operation.SEND) {
      post(requests);
      if (round > 1) {
        receive.executeOrThrow();
      }
      await(() -> received() == round);
    } else if (trial.operation() == Trial.Operation.WRITE) {
      postMarked(requests, round);
      await(() -> hasMark(round));
    } else {
      complete(requests);
    }
  }

  private void stream() throws IOException {
    round++;
    if (trial.operation() == Trial.Operation.SEND && round > 2) {
      await(() -> received() >= round - 2);
      receive.executeOrThrow();
    }
    post(requests);
  }

  /** The server disconnects once it has the empty message, so that a close cannot overtake it. */
  private void takeLeave() throws IOException {
    if (trial.operation() == Trial.Operation.SEND) {
      await(() -> received() == round);
    }
    post(prepareList(1, IBV_WR_SEND, outbox, 0, null));
    awaitEnd();
  }
}
