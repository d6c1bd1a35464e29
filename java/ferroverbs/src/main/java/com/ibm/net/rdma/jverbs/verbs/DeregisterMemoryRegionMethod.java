package com.ibm.net.rdma.jverbs.verbs;

/** Closes a region. Doing so again succeeds and changes nothing. */
public final class DeregisterMemoryRegionMethod extends PreparedCall<DeregisterMemoryRegionMethod> {
  private final MemoryRegion region;

  DeregisterMemoryRegionMethod(MemoryRegion region) {
    super(region.handle);
    this.region = region;
  }

  @Override
  public DeregisterMemoryRegionMethod execute() {
    if (begin()) {
      region.close();
      succeed();
    }
    return this;
  }
}
