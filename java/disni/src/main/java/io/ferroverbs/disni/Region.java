package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvMr;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import java.io.IOException;

/** A memory region. */
final class Region extends IbvMr {
  private final MemoryRegion region;

  Region(MemoryRegion region) throws IOException {
    super(
        Context.of(region.getContext()),
        region.getAddress(),
        region.getLength(),
        region.getAccess(),
        region.getLocalKey(),
        region.getRemoteKey(),
        region.getHandle());
    this.region = region;
  }

  @Override
  public void close() {
    super.close();
    region.close();
  }
}
