package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import java.lang.invoke.VarHandle;
import java.lang.ref.Reference;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * The memory that a thread lends to one native call on a worker. The body holds an order on the way
 * down, and outcomes, notices or a name on the way up.
 *
 * <p>A thread neither parks nor runs the program's code while it has one.
 */
final class Exchange {
  final Block header = Block.allocate(Abi.EXCHANGE_BYTES);
  final Block body = header.from(Abi.EXCHANGE_BODY);

  private final Peers peers;

  /** Odd while it is borrowed. */
  private final AtomicInteger turn = new AtomicInteger();

  private Peers.Table known;

  Exchange(Peers peers) {
    this.peers = peers;
  }

  boolean tryBorrow() {
    int own = turn.get();
    if ((own & 1) != 0 || !turn.compareAndSet(own, own + 1)) {
      return false;
    }
    known = peers.table();
    header.putLong(Abi.HEADER_VERSION, known.version());
    header.putLong(Abi.HEADER_OUTCOMES, 0);
    return true;
  }

  void giveBack() {
    turn.setRelease(turn.getPlain() + 1);
    Reference.reachabilityFence(this);
  }

  /** Waits until its borrower has handed on the outcomes that it has now, if any. */
  void awaitOutcomes() {
    int own = turn.get();
    for (int waits = 0; (own & 1) != 0 && outcomes() > 0 && turn.get() == own; waits++) {
      Waits.pause(waits);
    }
    VarHandle.acquireFence();
  }

  long address() {
    return header.address();
  }

  int outcomes() {
    return (int) header.getLong(Abi.HEADER_OUTCOMES);
  }

  boolean hasMore() {
    return header.getLong(Abi.HEADER_HAS_MORE) != 0;
  }

  /** Returns the peer that is named at an offset of the body, which is {@code likely}, or null. */
  Peer peerAt(int at, Peer likely) throws VerbsException {
    return peerOf(body.getLong(at + Abi.NAME_KEY), body.getLong(at + Abi.NAME_HANDLE), likely);
  }

  /** As {@link #peerAt}, for a name that this call has given otherwise. */
  Peer peerOf(long key, long fresh, Peer likely) throws VerbsException {
    if (fresh != 0) {
      return peers.meet(key, fresh, likely);
    }
    return key == 0 ? null : known.byIndex()[Peer.indexOf(key)];
  }
}
