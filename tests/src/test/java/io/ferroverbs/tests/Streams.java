package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamListener;
import io.ferroverbs.stream.StreamOptions;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;

/** The two ends of a stream, and the listener that made them. */
final class Streams implements AutoCloseable {
  /** Small, so that short tests fill it. */
  static final int BUFFER = 64 << 10;

  static final Duration PATIENTLY = Duration.ofMillis(Fixtures.PATIENCE);

  final StreamListener listener;
  final StreamChannel client;
  final StreamChannel server;

  Streams(Device device) throws IOException {
    listener = StreamListener.open(device.port(0), options(device));
    client = StreamChannel.connect(listener.getLocalAddress(), options(device));
    server = listener.accept();
  }

  static StreamOptions options(Device device) {
    return new StreamOptions()
        .setDevice(device.toString())
        .setBufferSize(BUFFER)
        .setTimeout(PATIENTLY);
  }

  static byte[] read(StreamChannel stream, int length) throws IOException {
    ByteBuffer bytes = ByteBuffer.allocate(length);
    while (bytes.hasRemaining()) {
      assertTrue(stream.read(bytes) > 0);
    }
    return bytes.array();
  }

  @Override
  public void close() {
    client.close();
    server.close();
    listener.close();
  }
}
