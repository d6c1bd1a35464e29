package io.ferroverbs.benchmarks.work;

import java.io.IOException;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;

/** A socket channel that spins, as a poller does, or one that blocks. */
final class Nio extends Messenger {
  private final SocketChannel socket;
  private final ByteBuffer bytes;

  Nio(SocketChannel blocking) {
    socket = blocking;
    bytes = ByteBuffer.allocateDirect(Long.BYTES);
  }

  Nio(Side side) throws IOException {
    bytes = ByteBuffer.allocateDirect(Math.max(side.size(), 1 << 20));
    if (side.isServer()) {
      ServerSocketChannel listener = ServerSocketChannel.open().bind(side.address());
      Side.listening();
      socket = listener.accept();
    } else {
      socket = SocketChannel.open(side.address());
    }
    socket.setOption(StandardSocketOptions.TCP_NODELAY, true).configureBlocking(false);
  }

  @Override
  void send(long number) throws IOException {
    write(bytes.clear().putLong(number).flip());
  }

  private void write(ByteBuffer from) throws IOException {
    while (from.hasRemaining()) {
      socket.write(from);
    }
  }

  @Override
  long receive() throws IOException {
    for (bytes.clear().limit(Long.BYTES); bytes.hasRemaining(); ) {
      Side.require(socket.read(bytes) >= 0, "the peer has gone");
    }
    return bytes.getLong(0);
  }

  /** An operation is one write of the side's size. */
  void stream(Side side) throws Exception {
    for (boolean more = side.isServer(); more; ) {
      more = socket.read(bytes.clear()) >= 0;
    }
    if (!side.isServer()) {
      Pace.measure(1, () -> write(bytes.clear().limit(side.size())));
    }
  }
}
