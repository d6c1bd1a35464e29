package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.pattern;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import io.ferroverbs.netty.RdmaIoHandler;
import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.ferroverbs.stream.StreamOptions;
import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.SimpleChannelInboundHandler;
import java.io.ByteArrayOutputStream;
import java.util.concurrent.TimeUnit;

/**
 * The Netty transport on every device, the guest's too. Its own suites run with ./run test-netty.
 */
class NettyEchoTest {
  /** More than a stream holds on any device. */
  private static final int LENGTH = 1_500_000;

  private static final class Mirror extends ChannelInboundHandlerAdapter {
    @Override
    public void channelRead(ChannelHandlerContext context, Object bytes) {
      context.writeAndFlush(bytes);
    }
  }

  private static final class Collector extends SimpleChannelInboundHandler<ByteBuf> {
    private final ByteArrayOutputStream echo = new ByteArrayOutputStream();

    @Override
    protected void channelRead0(ChannelHandlerContext context, ByteBuf bytes) {
      echo.writeBytes(ByteBufUtil.getBytes(bytes));
      if (echo.size() >= LENGTH) {
        context.close();
      }
    }
  }

  @OnEveryDevice
  void bytesComeBack(Device device) throws Exception {
    StreamOptions options = new StreamOptions().setDevice(device.toString()).setSecret(pattern(16));
    EventLoopGroup group = new MultiThreadIoEventLoopGroup(2, RdmaIoHandler.newFactory(options));
    try {
      Channel server =
          new ServerBootstrap()
              .group(group)
              .channel(RdmaServerSocketChannel.class)
              .childHandler(new Mirror())
              .bind(device.port(0))
              .sync()
              .channel();
      Collector collector = new Collector();
      Channel client =
          new Bootstrap()
              .group(group)
              .channel(RdmaSocketChannel.class)
              .handler(collector)
              .connect(server.localAddress())
              .sync()
              .channel();
      client.writeAndFlush(Unpooled.wrappedBuffer(pattern(LENGTH)));
      client.closeFuture().sync();
      assertArrayEquals(pattern(LENGTH), collector.echo.toByteArray());
      assertEquals(device.toString(), ((RdmaSocketChannel) client).deviceName());
    } finally {
      group.shutdownGracefully(0, 10, TimeUnit.SECONDS).sync();
    }
  }
}
