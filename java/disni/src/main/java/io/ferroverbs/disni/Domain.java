package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvPd;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import java.io.IOException;

/** A protection domain. */
final class Domain extends IbvPd {
  final ProtectionDomain domain;

  Domain(ProtectionDomain domain) throws IOException {
    super(Context.of(domain.getContext()));
    this.domain = domain;
    handle = domain.getHandle();
  }

  @Override
  public void close() {
    super.close();
    domain.close();
  }
}
