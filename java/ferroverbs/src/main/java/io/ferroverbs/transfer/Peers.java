package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Handle;
import java.util.Arrays;
import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;

/** Finds the peers that native code names. All of it runs under the worker's lock. */
final class Peers {
  private final Worker worker;
  private Peer[] byIndex = new Peer[0];

  /** Peers and claims. Each keeps the native worker's memory and descriptors until its release. */
  private final Set<Handle> dependents = Collections.newSetFromMap(new WeakHashMap<>());

  Peers(Worker worker) {
    this.worker = worker;
  }

  /** Returns null if the name at that offset is nobody's. */
  Peer named(Block block, int at) throws VerbsException {
    long id = block.getLong(at + Abi.NAME_ID);
    int index = (int) block.getLong(at + Abi.NAME_INDEX);
    long fresh = block.getLong(at + Abi.NAME_HANDLE);
    if (fresh != 0) {
      if (index >= byIndex.length) {
        byIndex = Arrays.copyOf(byIndex, 2 * index + 1);
      }
      byIndex[index] = new Peer(worker, adopt(fresh), id, index);
    }
    return id == 0 ? null : byIndex[index];
  }

  Handle adopt(long value) {
    Handle handle = new Handle(value);
    dependents.add(handle);
    return handle;
  }

  void releaseAll() {
    dependents.forEach(Handle::close);
  }
}
