/**
 * A Netty transport over RDMA, used as Netty's own native transports are: give a group {@link
 * io.ferroverbs.netty.RdmaIoHandler#newFactory()}, and a bootstrap {@link
 * io.ferroverbs.netty.RdmaServerSocketChannel} or {@link io.ferroverbs.netty.RdmaSocketChannel}.
 * Both ends must use it, or be {@link io.ferroverbs.stream.StreamChannel}s.
 */
package io.ferroverbs.netty;
