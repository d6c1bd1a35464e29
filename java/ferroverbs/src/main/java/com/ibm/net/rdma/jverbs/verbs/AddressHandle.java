package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Handle;

/** A prepared destination for datagrams. */
public final class AddressHandle implements AutoCloseable {
  final Handle handle;
  private final ProtectionDomain domain;

  AddressHandle(ProtectionDomain domain, long value) {
    this.domain = domain;
    handle = new Handle(value);
  }

  /** Returns the domain that it belongs to. */
  public ProtectionDomain getProtectionDomain() {
    return domain;
  }

  /** Tells whether the handle is closed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Closes the handle. A datagram that still waits to be sent to it may fail. */
  @Override
  public void close() {
    handle.close();
  }
}
