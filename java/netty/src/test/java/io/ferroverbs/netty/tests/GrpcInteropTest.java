package io.ferroverbs.netty.tests;

import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.ServerBuilder;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.testing.integration.AbstractInteropTest;
import java.net.InetSocketAddress;
import org.junit.AfterClass;
import org.junit.BeforeClass;

/** gRPC's own tests of a transport. They have a time limit of their own. */
public class GrpcInteropTest extends AbstractInteropTest {
  /**
   * The suite does not tell which port its server has got. The network namespace is this run's own.
   */
  private static final InetSocketAddress ADDRESS =
      new InetSocketAddress(Transport.ANY_PORT.getAddress(), 7471);

  @Override
  protected ServerBuilder<?> getServerBuilder() {
    return NettyServerBuilder.forAddress(ADDRESS)
        .channelType(RdmaServerSocketChannel.class)
        .bossEventLoopGroup(Transport.BOSS)
        .workerEventLoopGroup(Transport.WORKERS)
        .maxInboundMessageSize(MAX_MESSAGE_SIZE);
  }

  @Override
  protected ManagedChannelBuilder<?> createChannelBuilder() {
    return NettyChannelBuilder.forAddress(ADDRESS)
        .channelType(RdmaSocketChannel.class, InetSocketAddress.class)
        .eventLoopGroup(Transport.WORKERS)
        .usePlaintext()
        .maxInboundMessageSize(MAX_MESSAGE_SIZE);
  }

  /** Those checks are of gRPC's statistics, which need its internal interceptors. */
  @Override
  protected boolean metricsExpected() {
    return false;
  }

  @BeforeClass
  @AfterClass
  public static void nothingHasLeaked() throws InterruptedException {
    Leaks.assertNone();
  }
}
