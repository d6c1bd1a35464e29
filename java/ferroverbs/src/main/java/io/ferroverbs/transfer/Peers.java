package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeRuntime;
import io.ferroverbs.internal.NativeServing;
import io.ferroverbs.internal.NativeWorkers;
import java.util.Arrays;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;

/**
 * Finds the peers that native code names. A call says which version of the table it has, and gets a
 * new handle for any peer that is not in it.
 */
final class Peers {
  /** The latest peer at each index. It never changes. */
  record Table(long version, Peer[] byIndex) {}

  private final Worker worker;
  private volatile Table table = new Table(0, new Peer[0]);

  /** Peers and claims. Each keeps the native worker's memory and descriptors until its release. */
  private final Set<Handle> dependents = Collections.newSetFromMap(new WeakHashMap<>());

  private boolean isClosed;

  Peers(Worker worker) {
    this.worker = worker;
  }

  Table table() {
    return table;
  }

  /** Takes over a new handle, of a peer that may be the {@code likely} one or be in the table. */
  synchronized Peer meet(long key, long handle, Peer likely) throws VerbsException {
    int index = Peer.indexOf(key);
    Peer[] known = table.byIndex;
    Peer latest = index < known.length ? known[index] : null;
    Peer same = likely != null && likely.key() == key ? likely : latest;
    if (same != null && same.key() == key) {
      NativeRuntime.release(handle);
      return same;
    }
    Peer peer =
        new Peer(
            worker,
            key,
            NativeWorkers.address(handle),
            NativeServing.introduction(handle),
            adopt(handle));
    if (!isClosed && (latest == null || latest.key() < key)) {
      Peer[] next = Arrays.copyOf(known, Math.max(known.length, index + 1));
      next[index] = peer;
      table = new Table(NativeWorkers.enrol(worker.driver().handle(), key), next);
    }
    return peer;
  }

  synchronized Handle adopt(long value) {
    Handle handle = new Handle(value);
    dependents.add(handle);
    if (isClosed) {
      handle.close();
    }
    return handle;
  }

  synchronized void releaseAll() {
    isClosed = true;
    dependents.forEach(Handle::close);
  }
}
