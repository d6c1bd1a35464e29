package io.ferroverbs.netty.tests;

import io.ferroverbs.netty.RdmaIoHandler;
import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.testsuite.transport.TestsuitePermutation.BootstrapComboFactory;
import io.netty.testsuite.transport.TestsuitePermutation.BootstrapFactory;
import io.netty.util.concurrent.DefaultThreadFactory;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Objects;

/** The transport under test, on the device that {@code ferroverbs.device} names. */
final class Transport {
  static final String DEVICE = Objects.requireNonNull(System.getProperty("ferroverbs.device"));
  static final InetSocketAddress ANY_PORT =
      new InetSocketAddress(InetAddress.getLoopbackAddress(), 0);
  static final EventLoopGroup BOSS = group(1);
  static final EventLoopGroup WORKERS = group(3);

  private Transport() {}

  private static EventLoopGroup group(int threads) {
    return new MultiThreadIoEventLoopGroup(
        threads, new DefaultThreadFactory("suite", true), RdmaIoHandler.newFactory());
  }

  static ServerBootstrap server() {
    return new ServerBootstrap().group(BOSS, WORKERS).channel(RdmaServerSocketChannel.class);
  }

  static Bootstrap client() {
    return new Bootstrap().group(WORKERS).channel(RdmaSocketChannel.class);
  }

  static List<BootstrapFactory<ServerBootstrap>> servers() {
    return List.of(Transport::server);
  }

  static List<BootstrapFactory<Bootstrap>> clients() {
    return List.of(Transport::client);
  }

  static List<BootstrapComboFactory<ServerBootstrap, Bootstrap>> pairs() {
    return List.of(
        new BootstrapComboFactory<>() {
          @Override
          public ServerBootstrap newServerInstance() {
            return server();
          }

          @Override
          public Bootstrap newClientInstance() {
            return client();
          }
        });
  }
}
