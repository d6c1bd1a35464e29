package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;

/** Lets the cm package make a queue pair, whose constructor is not API. */
public final class QueuePairs {
  /** The constructor. */
  public interface Maker {
    QueuePair make(ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
        throws VerbsException;
  }

  private static volatile Maker maker;

  private QueuePairs() {}

  /** Called before the first protection domain exists. */
  public static void install(Maker constructor) {
    maker = constructor;
  }

  public static QueuePair make(
      ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
      throws VerbsException {
    Checks.given("the protection domain", domain);
    return maker.make(domain, attribute, connection);
  }
}
