package io.ferroverbs.netty.tests;

import static io.ferroverbs.netty.tests.Transport.ANY_PORT;
import static io.ferroverbs.netty.tests.Transport.client;
import static io.ferroverbs.netty.tests.Transport.server;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import io.ferroverbs.netty.Rdma;
import io.ferroverbs.netty.RdmaIoHandler;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamListener;
import io.ferroverbs.stream.StreamOptions;
import io.netty.bootstrap.Bootstrap;
import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import io.netty.channel.Channel;
import io.netty.channel.ChannelFuture;
import io.netty.channel.ChannelInitializer;
import io.netty.channel.ChannelOption;
import io.netty.channel.ConnectTimeoutException;
import io.netty.channel.EventLoop;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import io.netty.channel.nio.NioIoHandler;
import io.netty.channel.socket.ChannelInputShutdownEvent;
import io.netty.channel.socket.ChannelInputShutdownReadComplete;
import io.netty.channel.socket.ChannelOutputShutdownEvent;
import java.io.IOException;
import java.net.BindException;
import java.net.ConnectException;
import java.net.InetSocketAddress;
import java.net.SocketException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.NotYetConnectedException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

/** What Netty's suite does not test, or tests only against TCP. The peer is a blocking stream. */
@ExtendWith(Leaks.class)
class ChannelTest {
  private final StreamListener listener = StreamListener.open(ANY_PORT);
  private final Recorder recorder = new Recorder();

  ChannelTest() throws IOException {}

  @AfterEach
  void closeListener() {
    listener.close();
  }

  private static byte[] pattern(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  private static byte[] read(StreamChannel stream, int length) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    while (bytes.hasRemaining()) {
      assertTrue(stream.read(bytes) > 0);
    }
    return bytes.array();
  }

  /** From any other thread, a write would count against the watermarks twice. */
  private static ChannelFuture write(Channel channel, byte[] bytes) throws Exception {
    return channel
        .eventLoop()
        .submit(() -> channel.writeAndFlush(Unpooled.wrappedBuffer(bytes)))
        .get();
  }

  private RdmaSocketChannel connect(Bootstrap bootstrap) throws InterruptedException {
    return (RdmaSocketChannel)
        bootstrap.handler(recorder).connect(listener.getLocalAddress()).sync().channel();
  }

  @Test
  void aConnectThatNobodyAnswersTimesOutOrIsCancelled() throws Exception {
    try (EventChannel events = EventChannel.createEventChannel();
        ConnectionId deaf = ConnectionId.create(events, PortSpace.RDMA_PS_TCP)) {
      deaf.bindAddress(ANY_PORT);
      deaf.listen(0);
      ChannelFuture late =
          client()
              .handler(recorder)
              .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, 300)
              .connect(deaf.getSourceAddress());
      assertInstanceOf(ConnectTimeoutException.class, late.await().cause());
      late.channel().closeFuture().sync();

      ChannelFuture unwanted =
          client()
              .handler(new Recorder())
              .option(ChannelOption.CONNECT_TIMEOUT_MILLIS, 0)
              .connect(deaf.getSourceAddress());
      assertFalse(unwanted.await(300));
      assertTrue(unwanted.cancel(true));
      unwanted.channel().closeFuture().sync();
    }
  }

  @Test
  void autoReadOffPushesBackToTheSendersWatermarks() throws Exception {
    BlockingQueue<Channel> accepted = new LinkedBlockingQueue<>();
    Recorder reader = new Recorder();
    Channel server = serve(accepted, reader, true);
    Channel sender = client().handler(recorder).connect(server.localAddress()).sync().channel();
    byte[] bytes = pattern(8 << 20);
    ChannelFuture written = write(sender, bytes);
    assertEquals(false, recorder.next());
    recorder.assertQuiet();
    assertTrue(!written.isDone() && reader.bytes.size() == 0);

    accepted.take().config().setAutoRead(true);
    assertEquals(true, recorder.next());
    written.sync().channel().close();
    assertEquals(Recorder.INACTIVE, reader.next());
    assertArrayEquals(bytes, reader.bytes.toByteArray());
    server.close().sync();
  }

  /** Its one child does not read. */
  private static Channel serve(BlockingQueue<Channel> accepted, Recorder reader, boolean accepts)
      throws InterruptedException {
    return server()
        .option(ChannelOption.AUTO_READ, accepts)
        .childOption(ChannelOption.AUTO_READ, false)
        .childHandler(
            new ChannelInitializer<>() {
              @Override
              protected void initChannel(Channel child) {
                accepted.add(child.pipeline().addLast(reader).channel());
              }
            })
        .bind(ANY_PORT)
        .sync()
        .channel();
  }

  @Test
  void aServerThatDoesNotReadLetsClientsConnectAndAcceptsThemLater() throws Exception {
    BlockingQueue<Channel> accepted = new LinkedBlockingQueue<>();
    Channel server = serve(accepted, recorder, false);
    try (StreamChannel early = StreamChannel.connect(server.localAddress())) {
      assertNull(accepted.poll(200, TimeUnit.MILLISECONDS));
      server.config().setAutoRead(true);
      assertEquals(early.getLocalAddress(), accepted.take().remoteAddress());
    }
    assertInstanceOf(
        BindException.class,
        server().childHandler(recorder).bind(server.localAddress()).await().cause());
    server.close().sync();
  }

  @Test
  void aReadBeforeTheConnectStaysPendingAndTheEndComesBehindAllBytes() throws Exception {
    Channel channel =
        client()
            .option(ChannelOption.AUTO_READ, false)
            .option(ChannelOption.ALLOW_HALF_CLOSURE, true)
            .handler(recorder)
            .register()
            .sync()
            .channel();
    channel.read().connect(listener.getLocalAddress()).sync();
    byte[] bytes = pattern(900_000);
    try (StreamChannel peer = listener.accept()) {
      peer.write(ByteBuffer.wrap(bytes));
    }
    recorder.awaitBytes(1);
    recorder.assertQuiet();
    assertTrue(recorder.bytes.size() < bytes.length);
    channel.config().setAutoRead(true);
    assertSame(ChannelInputShutdownEvent.INSTANCE, recorder.next());
    assertSame(ChannelInputShutdownReadComplete.INSTANCE, recorder.next());
    assertArrayEquals(bytes, recorder.bytes.toByteArray());
    channel.close().sync();
  }

  @Test
  void aChannelThatShutsItsOutputDownStillReads() throws Exception {
    RdmaSocketChannel channel = connect(client().option(ChannelOption.SO_LINGER, 1));
    try (StreamChannel peer = listener.accept()) {
      channel.writeAndFlush(Unpooled.wrappedBuffer(pattern(3))).sync();
      channel.shutdownOutput().sync();
      assertSame(ChannelOutputShutdownEvent.INSTANCE, recorder.next());
      assertArrayEquals(pattern(3), read(peer, 3));
      assertEquals(-1, peer.read(ByteBuffer.allocate(1)));
      assertTrue(channel.isActive() && channel.isOutputShutdown() && !channel.isInputShutdown());
      assertInstanceOf(
          ClosedChannelException.class,
          channel.writeAndFlush(Unpooled.buffer().writeByte(1)).await().cause());
      peer.write(ByteBuffer.wrap(pattern(5)));
      recorder.awaitBytes(5);
    }
    assertEquals(Recorder.INACTIVE, recorder.next());
    assertInstanceOf(ClosedChannelException.class, channel.shutdownOutput().await().cause());
    assertInstanceOf(ClosedChannelException.class, channel.shutdownInput().await().cause());

    RdmaSocketChannel both =
        (RdmaSocketChannel)
            client().handler(new Recorder()).connect(listener.getLocalAddress()).sync().channel();
    both.shutdown().sync();
    assertTrue(both.isShutdown() && both.isActive());
    both.close().sync();
  }

  /** A peer that says a few bytes, reads none, and waits to be killed. */
  public static void main(String[] arguments) throws Exception {
    try (StreamChannel stream =
        StreamChannel.connect(
            new InetSocketAddress(ANY_PORT.getAddress(), Integer.parseInt(arguments[0])))) {
      stream.write(ByteBuffer.wrap(pattern(100)));
      System.out.println();
      Thread.sleep(60_000);
    }
  }

  @Test
  void aKilledPeerClosesItsChannelWithACauseThoughThatIsNotReading() throws Exception {
    BlockingQueue<Channel> accepted = new LinkedBlockingQueue<>();
    Channel server = serve(accepted, recorder, true);
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    String port = String.valueOf(((InetSocketAddress) server.localAddress()).getPort());
    Process peer =
        new ProcessBuilder(
                java,
                "-Dferroverbs.device=" + Transport.DEVICE,
                "-cp",
                System.getProperty("java.class.path"),
                getClass().getName(),
                port)
            .start();
    try {
      assertEquals('\n', peer.getInputStream().read());
      ChannelFuture stuck = write(accepted.take(), pattern(8 << 20));
      assertEquals(false, recorder.next());
      recorder.assertQuiet();
      peer.destroyForcibly();
      SocketException cause = assertInstanceOf(SocketException.class, recorder.next());
      assertTrue(cause.getMessage().contains("was reset"), cause.getMessage());
      assertEquals(Recorder.INACTIVE, recorder.next());
      assertSame(cause, stuck.await().cause());
      assertArrayEquals(pattern(100), recorder.bytes.toByteArray());
    } finally {
      peer.destroyForcibly();
      server.close().sync();
    }
  }

  @Test
  void aChannelMovesToAnotherEventLoop() throws Exception {
    Channel channel = connect(client());
    try (StreamChannel peer = listener.accept()) {
      EventLoop first = channel.eventLoop();
      channel.deregister().sync();
      peer.write(ByteBuffer.wrap(pattern(10)));
      Transport.BOSS.register(channel).sync();
      assertNotSame(first, channel.eventLoop());
      recorder.awaitBytes(10);
      recorder.assertQuiet();
      peer.write(ByteBuffer.wrap(pattern(10)));
      recorder.awaitBytes(20);
    }
    assertEquals(Recorder.INACTIVE, recorder.next());
  }

  @Test
  void oneBufferCanBeQueuedTwice() throws Exception {
    Channel channel = connect(client());
    for (ByteBuf bytes :
        List.of(Unpooled.buffer(), Unpooled.directBuffer(), channel.alloc().buffer())) {
      channel.write(bytes.writeBytes(pattern(700_000)).retain());
      channel.write(bytes);
    }
    channel.flush();
    try (StreamChannel peer = listener.accept()) {
      for (int copy = 0; copy < 6; copy++) {
        assertArrayEquals(pattern(700_000), read(peer, 700_000));
      }
    }
    channel.closeFuture().sync();
  }

  @Test
  void aShutdownWhileItConnectsFailsAndTheConnectGoesOn() throws Exception {
    RdmaSocketChannel channel =
        (RdmaSocketChannel) client().handler(recorder).register().sync().channel();
    List<ChannelFuture> both =
        channel
            .eventLoop()
            .submit(
                () ->
                    List.of(channel.connect(listener.getLocalAddress()), channel.shutdownOutput()))
            .get();
    assertInstanceOf(NotYetConnectedException.class, both.get(1).await().cause());
    both.get(0).sync().channel().close().sync();
  }

  @Test
  void tcpsOptionsAreKept() throws Exception {
    Map<ChannelOption<?>, Object> options =
        Map.of(
            ChannelOption.TCP_NODELAY, false,
            ChannelOption.SO_KEEPALIVE, true,
            ChannelOption.SO_REUSEADDR, true,
            ChannelOption.SO_SNDBUF, 1234,
            ChannelOption.SO_RCVBUF, 5678,
            ChannelOption.SO_LINGER, 3,
            ChannelOption.IP_TOS, 8);
    RdmaSocketChannel channel = connect(client());
    assertTrue(channel.config().setOptions(options));
    assertTrue(
        new HashMap<>(channel.config().getOptions()).entrySet().containsAll(options.entrySet()));
    assertEquals(Transport.DEVICE, channel.deviceName());
    assertTrue(Rdma.isAvailable());
    channel.close().sync();
  }

  @Test
  void aGroupHasItsSecretAndItsShutdownDeliversWhatWasWritten() throws Exception {
    StreamOptions guarded = new StreamOptions().setSecret(pattern(16));
    EventLoopGroup group = new MultiThreadIoEventLoopGroup(1, RdmaIoHandler.newFactory(guarded));
    try (StreamListener strict = StreamListener.open(ANY_PORT, guarded)) {
      Throwable denial =
          client().handler(new Recorder()).connect(strict.getLocalAddress()).await().cause();
      assertTrue(
          denial instanceof ConnectException && denial.getMessage().contains("needs a secret"),
          denial.toString());
      Channel channel =
          new Bootstrap()
              .group(group)
              .channel(RdmaSocketChannel.class)
              .handler(recorder)
              .connect(strict.getLocalAddress())
              .sync()
              .channel();
      byte[] bytes = pattern(5000);
      for (int at = 0; at < bytes.length; at += 10) {
        channel.writeAndFlush(Unpooled.wrappedBuffer(bytes, at, 10)).sync();
      }
      group.shutdownGracefully(0, 10, TimeUnit.SECONDS).sync();
      try (StreamChannel peer = strict.accept(Duration.ofSeconds(30))) {
        assertArrayEquals(bytes, read(peer, bytes.length));
        assertEquals(-1, peer.read(ByteBuffer.allocate(1)));
      }
    }
  }

  @Test
  void anotherTransportsGroupIsRefused() {
    EventLoopGroup nio = new MultiThreadIoEventLoopGroup(1, NioIoHandler.newFactory());
    assertThrows(
        IllegalStateException.class,
        () -> connect(new Bootstrap().group(nio).channel(RdmaSocketChannel.class)));
    nio.shutdownGracefully(0, 10, TimeUnit.SECONDS);
  }
}
