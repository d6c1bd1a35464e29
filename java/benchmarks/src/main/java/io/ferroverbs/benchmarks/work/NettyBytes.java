package io.ferroverbs.benchmarks.work;

import io.netty.bootstrap.Bootstrap;
import io.netty.bootstrap.ServerBootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.channel.Channel;
import io.netty.channel.ChannelHandler;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.ChannelInboundHandlerAdapter;
import io.netty.channel.ChannelInitializer;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;

/**
 * Plain bytes over a Netty transport, with Netty's defaults. Each message starts with its number.
 */
final class NettyBytes {
  private static final long WARM_UP_MILLIS = 3000;
  private static final long SETTLE_MILLIS = 4000;

  /** A streaming reader tells how far it is after so many messages. */
  private static final int REPORT_EVERY = 256;

  private NettyBytes() {}

  private static class Handler extends ChannelInboundHandlerAdapter {
    @Override
    public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
      // The client ends a measurement by leaving.
      if (!(cause instanceof IOException)) {
        NettyTransport.fail(cause);
      }
    }
  }

  private static final class Mirror extends Handler {
    @Override
    public void channelRead(ChannelHandlerContext context, Object bytes) {
      context.write(bytes, context.voidPromise());
    }

    @Override
    public void channelReadComplete(ChannelHandlerContext context) {
      context.flush();
    }
  }

  /** Counts whole messages, and checks the first byte of each. */
  private abstract static class Reader extends Handler {
    private final int size;
    private long position;

    Reader(int size) {
      this.size = size;
    }

    abstract void onMessage(ChannelHandlerContext context, long count);

    @Override
    public void channelRead(ChannelHandlerContext context, Object read) {
      ByteBuf bytes = (ByteBuf) read;
      long start = position;
      position += bytes.readableBytes();
      for (long number = (start + size - 1) / size; number * size < position; number++) {
        byte first = bytes.getByte(bytes.readerIndex() + (int) (number * size - start));
        Side.require(first == (byte) number, "a message is out of its place");
      }
      bytes.release();
      for (long count = start / size + 1; count <= position / size; count++) {
        onMessage(context, count);
      }
    }
  }

  private static ByteBuf message(Channel channel, int size, long number) {
    return channel.alloc().ioBuffer(size).setByte(0, (int) number).writerIndex(size);
  }

  private static void serve(NettyTransport transport, Supplier<ChannelHandler> handlers)
      throws InterruptedException {
    new ServerBootstrap()
        .group(transport.loop())
        .channel(transport.server())
        .childHandler(
            new ChannelInitializer<>() {
              @Override
              protected void initChannel(Channel child) {
                child.pipeline().addLast(handlers.get());
              }
            })
        .bind(transport.address())
        .sync();
    Side.listening();
  }

  private static Channel connect(NettyTransport transport, ChannelHandler handler)
      throws InterruptedException {
    return new Bootstrap()
        .group(transport.loop())
        .channel(transport.client())
        .handler(handler)
        .connect(transport.address())
        .sync()
        .channel();
  }

  static void pingPong(Side side) throws InterruptedException {
    NettyTransport transport = NettyTransport.of(side);
    if (side.isServer()) {
      serve(transport, Mirror::new);
      return;
    }
    AtomicLong done = new AtomicLong();
    List<Channel> channels = new ArrayList<>();
    while (channels.size() < side.connections()) {
      Reader reader =
          new Reader(side.size()) {
            @Override
            void onMessage(ChannelHandlerContext context, long count) {
              done.setRelease(done.getPlain() + 1);
              context.writeAndFlush(
                  message(context.channel(), side.size(), count), context.voidPromise());
            }
          };
      channels.add(connect(transport, reader));
    }
    channels.forEach(channel -> channel.writeAndFlush(message(channel, side.size(), 0)));
    NettyTransport.watch(done::get, WARM_UP_MILLIS);
  }

  /**
   * The writer flushes each message, for as long as its channel is writable. What the reader has
   * had counts.
   */
  static void stream(Side side) throws InterruptedException {
    NettyTransport transport = NettyTransport.of(side);
    if (side.isServer()) {
      serve(
          transport,
          () ->
              new Reader(side.size()) {
                @Override
                void onMessage(ChannelHandlerContext context, long count) {
                  if (count % REPORT_EVERY == 0) {
                    context.writeAndFlush(message(context.channel(), 1, count / REPORT_EVERY - 1));
                  }
                }
              });
      return;
    }
    AtomicLong done = new AtomicLong();
    connect(
        transport,
        new Reader(1) {
          private long written;
          private boolean isPumping;

          @Override
          void onMessage(ChannelHandlerContext context, long count) {
            done.setRelease(count * REPORT_EVERY);
          }

          @Override
          public void channelActive(ChannelHandlerContext context) {
            pump(context);
          }

          @Override
          public void channelWritabilityChanged(ChannelHandlerContext context) {
            if (!isPumping && context.channel().isWritable()) {
              pump(context);
            }
          }

          /** It pauses now and then, so that the loop also reads. */
          private void pump(ChannelHandlerContext context) {
            isPumping = true;
            for (int turn = 0; turn < REPORT_EVERY && context.channel().isWritable(); turn++) {
              context.writeAndFlush(
                  message(context.channel(), side.size(), written++), context.voidPromise());
            }
            isPumping = context.channel().isWritable();
            if (isPumping) {
              context.executor().schedule(() -> pump(context), 1, TimeUnit.NANOSECONDS);
            }
          }
        });
    NettyTransport.watch(done::get, WARM_UP_MILLIS);
  }

  static void idle(Side side) throws Exception {
    NettyTransport transport = NettyTransport.of(side);
    if (side.isServer()) {
      serve(transport, Mirror::new);
      return;
    }
    Semaphore echoes = new Semaphore(0);
    Idle.Connector connector =
        index -> {
          Channel channel =
              connect(
                  transport,
                  new Reader(side.size()) {
                    @Override
                    void onMessage(ChannelHandlerContext context, long count) {
                      echoes.release();
                    }
                  });
          channel.writeAndFlush(message(channel, side.size(), 0));
          echoes.acquire();
        };
    connector.connect(0);
    Idle.measure(side, connector, SETTLE_MILLIS);
  }
}
