package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Internals;

/** Shows the library's other packages what they need of this one. */
final class VerbsInternals extends Internals {
  @Override
  public QueuePair createQueuePair(
      ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
      throws VerbsException {
    return new QueuePair(domain, attribute, connection);
  }

  @Override
  public ProtectionDomain adoptDomain(VerbsContext device, long handle) {
    return new ProtectionDomain(device, handle);
  }

  @Override
  public Handle handle(ProtectionDomain domain) {
    return domain.handle;
  }

  @Override
  public Handle handle(MemoryRegion region) {
    return region.handle;
  }
}
