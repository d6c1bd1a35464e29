package com.ibm.net.rdma.jverbs.cm;

/** The kind of service that a port number names. */
public enum PortSpace {
  /** Reliable connections. Despite the name, InfiniBand keeps these ports apart from TCP's. */
  RDMA_PS_TCP,
  /** Datagrams, which this library sets up by hand instead. */
  RDMA_PS_UDP,
  /** IP over InfiniBand, which this library does not offer. */
  RDMA_PS_IPOIB,
  /** Native InfiniBand addresses, which this library does not offer. */
  RDMA_PS_IB
}
