package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import java.io.IOException;

/** The answering end of a trial. An empty message ends it. */
final class PerfServer extends PerfConnection {
  private Greeting client;
  private IOException refusal;
  private PostReceiveMethod receives;
  private long round;

  PerfServer(Connections<?> group, ConnectionId id) throws IOException {
    super(group, id);
  }

  @Override
  byte[] prepare() throws IOException {
    try {
      client = Greeting.decode(peer(), getPeerPrivateData());
    } catch (IOException unreadable) {
      refusal = unreadable;
      return Greeting.refusal();
    }
    byte[] greeting = setUp(client.trial());
    // Two lists may be on their way, and a third lets an answer go ahead of the next receives.
    receives = prepareReceives(trial.batch(), inbox);
    receives.executeOrThrow().executeOrThrow().executeOrThrow();
    return greeting;
  }

  void serve() throws IOException {
    if (refusal != null) {
      throw refusal;
    }
    // Writes and reads go unheard here.
    patience = patience.plus(trial.warmUp()).plus(trial.time());
    if (trial.operation() == Trial.Operation.SEND) {
      answerSends();
    } else if (trial.isPingPong()) {
      answerWrites();
    }
    await(this::isOver);
  }

  /** Echoes a message, or gives credit for a list of them: iWARP does not wait for a receive. */
  private void answerSends() throws IOException {
    PostSendMethod answer = prepareAnswer(trial.isPingPong() ? trial.size() : 0);
    for (round = 1; ; round++) {
      await(() -> received() >= round * trial.batch() || isOver());
      if (isOver()) {
        return;
      }
      post(answer);
      receives.executeOrThrow();
    }
  }

  private void answerWrites() throws IOException {
    PostSendMethod answer = prepareAnswer(trial.size());
    for (round = 1; ; round++) {
      await(() -> hasMark(round) || isOver());
      if (isOver()) {
        return;
      }
      postMarked(answer, round);
    }
  }

  private PostSendMethod prepareAnswer(int length) throws IOException {
    return prepareList(1, trial.operation().opcode, outbox, length, client.inbox());
  }

  private boolean isOver() {
    return lastLength() == 0;
  }
}
