package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** What the other packages need of the verbs package, and which is not API. */
public abstract class Internals {
  private static volatile Internals installed;

  protected Internals() {}

  /** Called before the first device is open. */
  public static void install(Internals internals) {
    installed = internals;
  }

  /** Only for a caller that has a device, or something made on one. */
  public static Internals get() {
    return installed;
  }

  public abstract QueuePair createQueuePair(
      ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
      throws VerbsException;

  /** Takes over a native domain's handle. */
  public abstract ProtectionDomain adoptDomain(VerbsContext device, long handle);

  public abstract Handle handle(ProtectionDomain domain);

  public abstract Handle handle(MemoryRegion region);
}
