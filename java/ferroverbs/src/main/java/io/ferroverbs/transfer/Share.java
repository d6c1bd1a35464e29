package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeServing;
import io.ferroverbs.internal.access.VerbsAccess;
import java.io.IOException;

/**
 * A range of a region that peers may use, until this or the region is closed. Its key opens nothing
 * else, whatever address a peer gives with it. {@link Worker#share} makes one.
 */
public final class Share implements AutoCloseable {
  private final Handle region;
  private final RemoteRegion remote;
  private boolean isRevoked;

  Share(MemoryRegion whole, long offset, long length, int access) throws IOException {
    region = VerbsAccess.handle(whole);
    remote = new RemoteRegion(region.call(own -> NativeServing.share(own, offset, length, access)));
  }

  /** Returns what a peer needs to use it. */
  public RemoteRegion getRemote() {
    return remote;
  }

  /**
   * Revokes it. From then on no peer reads or changes the range through it, and one that tries
   * loses its connection.
   */
  @Override
  public void close() throws IOException {
    // A region closes under this lock, so a share that goes with it has gone by the return.
    synchronized (region) {
      if (!isRevoked && !region.isClosed()) {
        isRevoked = true;
        region.run(own -> NativeServing.revoke(own, remote.toBytes()));
      }
    }
  }

  @Override
  public String toString() {
    return "a share of " + remote;
  }
}
