package io.ferroverbs.netty;

import io.ferroverbs.stream.StreamChannel;
import io.netty.buffer.ByteBuf;
import io.netty.channel.ChannelOutboundBuffer;
import io.netty.channel.FileRegion;
import io.netty.util.internal.StringUtil;
import java.io.IOException;
import java.nio.ByteBuffer;

/**
 * Moves a channel's flushed messages to its stream. Buffers of any kind are copied once, straight
 * to packets.
 */
final class Output {
  /** Of one gathering write. */
  private static final int MOST_BUFFERS = 1024;

  private static final int MOST_BYTES = 1 << 20;

  private Output() {}

  static Object filter(Object message) {
    if (message instanceof ByteBuf bytes) {
      // A write moves the position of a buffer's one NIO view, which its other writes would share.
      return bytes.duplicate();
    } else if (message instanceof FileRegion) {
      return message;
    }
    throw new UnsupportedOperationException(
        "unsupported message type: "
            + StringUtil.simpleClassName(message)
            + " (expected: ByteBuf, FileRegion)");
  }

  /** Makes up to so many writes, and returns whether all has been taken. */
  static boolean write(ChannelOutboundBuffer messages, StreamChannel stream, int mostWrites)
      throws IOException {
    boolean hasRoom = true;
    for (int writes = 0; hasRoom && writes < mostWrites && !messages.isEmpty(); writes++) {
      hasRoom =
          messages.current() instanceof FileRegion file
              ? writeFile(messages, file, stream)
              : writeBuffers(messages, stream);
    }
    return messages.isEmpty();
  }

  private static boolean writeBuffers(ChannelOutboundBuffer messages, StreamChannel stream)
      throws IOException {
    ByteBuffer[] buffers = messages.nioBuffers(MOST_BUFFERS, MOST_BYTES);
    long wanted = messages.nioBufferSize();
    long written = stream.write(buffers, 0, messages.nioBufferCount());
    // This removes empty buffers too.
    messages.removeBytes(written);
    return written == wanted;
  }

  private static boolean writeFile(
      ChannelOutboundBuffer messages, FileRegion file, StreamChannel stream) throws IOException {
    if (file.transferred() < file.count()) {
      long written = file.transferTo(stream, file.transferred());
      if (written <= 0) {
        return false;
      }
      messages.progress(written);
    }
    if (file.transferred() >= file.count()) {
      messages.remove();
    }
    return true;
  }
}
