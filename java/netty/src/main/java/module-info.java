/** A Netty transport over RDMA, on adapters and on embedded devices. */
module io.ferroverbs.netty {
  requires transitive io.ferroverbs;
  requires transitive io.netty.buffer;
  requires transitive io.netty.common;
  requires transitive io.netty.transport;

  exports io.ferroverbs.netty;
}
