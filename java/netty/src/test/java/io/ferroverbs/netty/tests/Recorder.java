package io.ferroverbs.netty.tests;

import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufUtil;
import io.netty.channel.ChannelHandlerContext;
import io.netty.channel.SimpleChannelInboundHandler;
import java.io.ByteArrayOutputStream;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Keeps what happens to one channel: its bytes, and its events in their order. */
final class Recorder extends SimpleChannelInboundHandler<ByteBuf> {
  static final String INACTIVE = "inactive";

  final ByteArrayOutputStream bytes = new ByteArrayOutputStream();
  private final BlockingQueue<Object> events = new LinkedBlockingQueue<>();

  Object next() throws InterruptedException {
    Object event = events.poll(30, TimeUnit.SECONDS);
    assertNotNull(event, "nothing happened");
    return event;
  }

  void assertQuiet() throws InterruptedException {
    assertNull(events.poll(200, TimeUnit.MILLISECONDS));
  }

  void awaitBytes(int count) throws InterruptedException {
    while (bytes.size() < count) {
      Thread.sleep(1);
    }
  }

  @Override
  protected void channelRead0(ChannelHandlerContext context, ByteBuf read) {
    bytes.writeBytes(ByteBufUtil.getBytes(read));
  }

  @Override
  public void userEventTriggered(ChannelHandlerContext context, Object event) {
    events.add(event);
  }

  @Override
  public void channelWritabilityChanged(ChannelHandlerContext context) {
    events.add(context.channel().isWritable());
  }

  @Override
  public void exceptionCaught(ChannelHandlerContext context, Throwable cause) {
    events.add(cause);
  }

  @Override
  public void channelInactive(ChannelHandlerContext context) {
    events.add(INACTIVE);
  }
}
