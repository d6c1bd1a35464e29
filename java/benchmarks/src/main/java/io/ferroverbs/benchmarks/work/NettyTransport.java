package io.ferroverbs.benchmarks.work;

import io.ferroverbs.netty.RdmaIoHandler;
import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.netty.channel.Channel;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.IoHandlerFactory;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.ServerChannel;
import io.netty.channel.epoll.EpollDomainSocketChannel;
import io.netty.channel.epoll.EpollIoHandler;
import io.netty.channel.epoll.EpollServerDomainSocketChannel;
import io.netty.channel.epoll.EpollServerSocketChannel;
import io.netty.channel.epoll.EpollSocketChannel;
import io.netty.channel.unix.DomainSocketAddress;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.net.SocketAddress;
import java.util.function.LongSupplier;

/** The transport that the variable {@code TRANSPORT} names, with one event loop. */
record NettyTransport(
    EventLoopGroup loop,
    Class<? extends ServerChannel> server,
    Class<? extends Channel> client,
    SocketAddress address) {
  private static final long WATCH_MILLIS = 2000;

  static NettyTransport of(Side side) {
    // Netty warns if it finds no interface to name its channels after.
    System.setProperty("io.netty.machineId", "02:00:00:00:00:01");
    return switch (System.getenv("TRANSPORT")) {
      case "tcp" ->
          new NettyTransport(
              loop(EpollIoHandler.newFactory()),
              EpollServerSocketChannel.class,
              EpollSocketChannel.class,
              side.address());
      case "unix" ->
          new NettyTransport(
              loop(EpollIoHandler.newFactory()),
              EpollServerDomainSocketChannel.class,
              EpollDomainSocketChannel.class,
              new DomainSocketAddress(side.file("netty").toFile()));
      default ->
          new NettyTransport(
              loop(RdmaIoHandler.newFactory()),
              RdmaServerSocketChannel.class,
              RdmaSocketChannel.class,
              side.address());
    };
  }

  private static EventLoopGroup loop(IoHandlerFactory handlers) {
    return new MultiThreadIoEventLoopGroup(1, new DefaultThreadFactory("loop", true), handlers);
  }

  /** Prints the time for each of the operations that other threads count. */
  static void watch(LongSupplier done, long warmUpMillis) throws InterruptedException {
    System.out.println("warming up");
    Thread.sleep(warmUpMillis);
    long start = System.nanoTime();
    long before = done.getAsLong();
    Thread.sleep(WATCH_MILLIS);
    long count = done.getAsLong() - before;
    Side.require(count > 0, "the work has stopped");
    System.out.println("ns=" + (System.nanoTime() - start) / (double) count);
  }

  /** A thread that finds a wrong byte must not leave the others to print a figure. */
  static void fail(Throwable cause) {
    cause.printStackTrace();
    Runtime.getRuntime().halt(1);
  }
}
