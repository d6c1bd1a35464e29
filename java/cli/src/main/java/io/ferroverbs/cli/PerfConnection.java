package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Random;

/** What both ends of a trial have: the same bytes in an outbox, and an inbox of that size. */
abstract class PerfConnection extends Connection {
  /** A prime, so that a page or a frame in the wrong place shows. */
  private static final int PATTERN_LENGTH = 65_537;

  Trial trial;
  MemoryRegion outbox;
  MemoryRegion inbox;
  ByteBuffer outgoing;
  ByteBuffer incoming;

  PerfConnection(Connections<?> group, ConnectionId id) throws IOException {
    super(group, id);
  }

  /** Allocates for a trial, and returns the greeting for the peer. */
  final byte[] setUp(Trial chosen) throws IOException {
    trial = chosen;
    patience = patience.plus(trial.overrun());
    outbox = allocate(trial.size());
    inbox = allocate(trial.size());
    outgoing = outbox.getBuffer();
    incoming = inbox.getBuffer();
    byte[] pattern = new byte[PATTERN_LENGTH];
    new Random(trial.size()).nextBytes(pattern);
    fill(outgoing, pattern);
    return new Greeting(trial, remote(outbox), remote(inbox)).encode();
  }

  final void clearInbox() {
    fill(incoming, new byte[PATTERN_LENGTH]);
  }

  private void fill(ByteBuffer box, byte[] pattern) {
    for (int at = 0; at < trial.size(); at += pattern.length) {
      box.put(at, pattern, 0, Math.min(pattern.length, trial.size() - at));
    }
  }

  private static Remote remote(MemoryRegion region) {
    return new Remote(region.getAddress(), region.getRemoteKey());
  }

  /** A write completes nothing at its target, so its last byte says which round it is. */
  final void postMarked(PostSendMethod write, long round) throws IOException {
    outgoing.put(trial.size() - 1, (byte) round);
    post(write);
  }

  final boolean hasMark(long round) {
    return incoming.get(trial.size() - 1) == (byte) round;
  }
}
