package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.virtualThreads;
import static io.ferroverbs.tests.Streams.BUFFER;
import static io.ferroverbs.tests.Streams.PATIENTLY;
import static io.ferroverbs.tests.Streams.options;
import static io.ferroverbs.tests.Streams.read;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamListener;
import io.ferroverbs.stream.StreamOptions;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.BindException;
import java.net.ConnectException;
import java.net.SocketException;
import java.net.SocketTimeoutException;
import java.nio.ByteBuffer;
import java.nio.channels.Channels;
import java.nio.channels.ClosedChannelException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;

/** Blocking streams. Rust's suite has the protocol's rules. */
class StreamTest {
  private static final Duration BRIEFLY = Duration.ofMillis(MOMENT);

  @OnEveryDevice
  void buffersOfEveryKindAreGatheredAndScattered(Device device, @TempDir Path folder)
      throws Exception {
    int part = 50_001;
    byte[] bytes = pattern(5 * part);
    try (Streams streams = new Streams(device);
        FileChannel file =
            FileChannel.open(Files.write(folder.resolve("file"), bytes), READ, WRITE)) {
      assertEquals(streams.client.getLocalAddress(), streams.server.getRemoteAddress());
      assertEquals(device.toString(), streams.server.getDeviceName());
      ByteBuffer direct = ByteBuffer.allocateDirect(bytes.length).put(0, bytes);
      ByteBuffer[] from = {
        ByteBuffer.wrap(bytes, 0, part),
        ByteBuffer.wrap(bytes).slice(part, part).asReadOnlyBuffer(),
        ByteBuffer.allocate(0),
        direct.slice(2 * part, part).asReadOnlyBuffer(),
        file.map(FileChannel.MapMode.READ_ONLY, 3L * part, part),
        ByteBuffer.wrap(bytes).slice(4 * part - 7, part + 7).position(7),
        ByteBuffer.allocateDirect(0)
      };
      Future<Long> written = inBackground(() -> streams.client.write(from));
      ByteBuffer[] into = {
        ByteBuffer.allocate(part + 9).slice(9, part),
        ByteBuffer.allocate(0),
        ByteBuffer.allocateDirect(3 * part),
        file.map(FileChannel.MapMode.READ_WRITE, bytes.length, part)
      };
      for (long count = 0; count < bytes.length; ) {
        count += streams.server.read(into);
      }
      assertEquals(bytes.length, written.get());
      ByteBuffer all = ByteBuffer.allocate(bytes.length);
      Arrays.stream(into).forEach(buffer -> all.put(buffer.flip()));
      assertArrayEquals(bytes, all.array());
      assertInvalid("read-only", () -> streams.server.read(from[1]));
      streams.client.shutdownOutput();
      assertEquals(-1, streams.server.read(new ByteBuffer[] {ByteBuffer.allocate(0), direct}));
    }
  }

  @OnEveryDevice
  void aTruncatedFileFailsItsCallAndCostsNoByte(Device device, @TempDir Path folder)
      throws Exception {
    try (Streams streams = new Streams(device);
        FileChannel file =
            FileChannel.open(Files.write(folder.resolve("file"), pattern(9000)), READ, WRITE)) {
      ByteBuffer mapped = file.map(FileChannel.MapMode.READ_WRITE, 0, 9000);
      file.truncate(0);
      ByteBuffer before = ByteBuffer.wrap(pattern(3));
      assertThrows(
          IOException.class, () -> streams.client.write(new ByteBuffer[] {before, mapped}));
      assertThrows(IOException.class, () -> streams.server.read(mapped));
      assertArrayEquals(pattern(3), read(streams.server, 3));
    }
  }

  @OnEveryDevice
  void aTimeoutOrAnInterruptLosesNothing(Device device) throws Exception {
    try (Streams streams = new Streams(device)) {
      assertNull(streams.listener.accept(BRIEFLY));
      streams.server.setReadTimeout(BRIEFLY);
      assertThrows(SocketTimeoutException.class, () -> read(streams.server, 1));
      streams.server.setReadTimeout(null);

      ByteBuffer bytes = ByteBuffer.wrap(pattern(4 * BUFFER));
      streams.client.setWriteTimeout(BRIEFLY);
      int taken =
          assertThrows(SocketTimeoutException.class, () -> streams.client.write(bytes))
              .bytesTransferred;
      assertTrue(taken >= BUFFER && taken == bytes.position());
      streams.client.setWriteTimeout(null);
      Thread own = Thread.currentThread();
      inBackground(
          () -> {
            Thread.sleep(MOMENT);
            own.interrupt();
            return null;
          });
      assertThrows(InterruptedIOException.class, () -> streams.client.write(bytes));
      assertTrue(Thread.interrupted());

      inBackground(() -> streams.client.write(bytes));
      assertArrayEquals(bytes.array(), read(streams.server, bytes.capacity()));
    }
  }

  private static void assertClosingEndsWaits(Device device, ExecutorService threads)
      throws Exception {
    try (Streams streams = new Streams(device)) {
      List<Callable<Object>> calls =
          List.of(
              () -> read(streams.server, 1),
              () -> read(streams.server, 1),
              () -> streams.server.write(ByteBuffer.allocate(4 * BUFFER)),
              streams.listener::accept,
              streams.listener::accept);
      List<Future<Object>> waits = calls.stream().map(threads::submit).toList();
      Thread.sleep(MOMENT);
      streams.server.close();
      streams.listener.close();
      for (Future<Object> wait : waits) {
        assertInstanceOf(
            ClosedChannelException.class,
            assertThrows(ExecutionException.class, wait::get).getCause());
      }
    }
  }

  /**
   * Each stream has a thread that writes, one that echoes and one that reads, and all of them
   * block.
   */
  private static void assertCrowdIsServed(Device device, ExecutorService threads, int count)
      throws Exception {
    byte[] bytes = pattern(5 * BUFFER);
    try (StreamListener listener = StreamListener.open(device.port(0), options(device))) {
      List<Future<?>> echoes = new ArrayList<>();
      for (int index = 0; index < count; index++) {
        echoes.add(threads.submit(() -> echo(listener.accept())));
        echoes.add(
            threads.submit(
                () -> {
                  try (StreamChannel stream =
                      StreamChannel.connect(listener.getLocalAddress(), options(device))) {
                    threads.submit(() -> stream.write(ByteBuffer.wrap(bytes)));
                    assertArrayEquals(bytes, read(stream, bytes.length));
                    return null;
                  }
                }));
      }
      for (Future<?> echo : echoes) {
        echo.get();
      }
    }
  }

  private static Object echo(StreamChannel accepted) throws IOException {
    try (accepted) {
      for (ByteBuffer bytes = ByteBuffer.allocate(5000); accepted.read(bytes.clear()) >= 0; ) {
        accepted.write(bytes.flip());
      }
      return null;
    }
  }

  @OnEveryDevice
  void platformThreadsBlockOnManyStreamsAndAreWokenByACloseToo(Device device) throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    assertCrowdIsServed(device, threads, 8);
    assertClosingEndsWaits(device, threads);
    threads.shutdown();
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void virtualThreadsDoSoOnOneCarrier(Device device) throws Exception {
    assertCrowdIsServed(device, virtualThreads(), 100);
    assertClosingEndsWaits(device, virtualThreads());
  }

  @OnEveryDevice
  void failuresAreASocketsExceptions(Device device) throws Exception {
    try (Streams streams = new Streams(device)) {
      var address = streams.listener.getLocalAddress();
      assertThrows(BindException.class, () -> StreamListener.open(address, options(device)));
      StreamOptions secretive = options(device).setSecret(pattern(16));
      assertMentions(
          "has no secret",
          assertThrows(ConnectException.class, () -> StreamChannel.connect(address, secretive)));
      assertInvalid(
          "the buffer size is 1",
          () -> StreamChannel.connect(address, options(device).setBufferSize(1)));

      assertNull(streams.server.getFailure());
      streams.client.reset();
      assertMentions(
          "was reset", assertThrows(SocketException.class, () -> read(streams.server, 1)));
      assertInstanceOf(SocketException.class, streams.server.getFailure());
      assertThrows(ClosedChannelException.class, () -> read(streams.client, 1));
    }
  }

  @OnEveryDevice
  void aCloseThatWaitsTellsWhetherAllHasArrived(Device device) throws Exception {
    try (Streams streams = new Streams(device)) {
      streams.client.write(ByteBuffer.wrap(pattern(100)));
      streams.client.closeAndWait(PATIENTLY);
      assertFalse(streams.client.isOpen());
      streams.server.write(ByteBuffer.allocate(1));
      assertArrayEquals(pattern(100), read(streams.server, 100));
      assertMentions(
          "before it had read all",
          assertThrows(SocketException.class, () -> streams.server.closeAndWait(PATIENTLY)));
    }
    try (Streams streams = new Streams(device)) {
      writeInPieces(streams.client);
      assertThrows(SocketTimeoutException.class, () -> streams.client.closeAndWait(BRIEFLY));
      assertArrayEquals(pattern(BUFFER / 2), read(streams.server, BUFFER / 2));
    }
  }

  @OnEveryDevice
  @Tag("host")
  void aRustServerWithOtherBuffersEchoesUpToTheEnd(Device device) throws Exception {
    byte[] bytes = pattern(40 * BUFFER + 1);
    try (Child rust =
            new Child(
                Map.of("FERROVERBS_DEVICE", device.toString()),
                List.of(System.getProperty("echo"), device.ip().getHostAddress() + ":0"));
        StreamChannel stream =
            StreamChannel.connect(
                device.port(Integer.parseInt(rust.awaitLine("listening on port "))),
                options(device))) {
      inBackground(
          () -> {
            stream.write(ByteBuffer.wrap(bytes));
            stream.shutdownOutput();
            return null;
          });
      assertArrayEquals(bytes, Channels.newInputStream(stream).readAllBytes());
    }
  }

  /** Takes more packets than there are credits, so that most must wait for the reader. */
  private static void writeInPieces(StreamChannel stream) throws IOException {
    byte[] bytes = pattern(BUFFER / 2);
    for (int at = 0; at < bytes.length; at += 16) {
      stream.write(ByteBuffer.wrap(bytes, at, 16));
    }
  }

  /** A client that exits as soon as it has written to two streams, and closed the second. */
  public static void main(String[] arguments) throws IOException {
    Device device = Device.of(arguments[0], arguments[1]);
    var server = device.port(Integer.parseInt(arguments[2]));
    StreamChannel open = StreamChannel.connect(server, options(device));
    writeInPieces(open);
    try (StreamChannel closed = StreamChannel.connect(server, options(device))) {
      writeInPieces(closed);
    }
    System.out.println("exiting " + open.getLocalAddress().getPort());
    System.exit(0);
  }

  @OnEveryDevice
  @Tag("host")
  void anExitDeliversWhatWasWrittenAndOnlyAClosedStreamEndsWell(Device device) throws Exception {
    try (StreamListener listener = StreamListener.open(device.port(0), options(device));
        Child child =
            Child.jvm(
                StreamTest.class,
                device,
                device.ip().getHostAddress(),
                listener.getLocalAddress().getPort());
        StreamChannel one = listener.accept(PATIENTLY.multipliedBy(3));
        StreamChannel other = listener.accept(PATIENTLY)) {
      boolean isOneOpen = child.awaitLine("exiting ").equals("" + one.getRemoteAddress().getPort());
      StreamChannel open = isOneOpen ? one : other;
      StreamChannel closed = isOneOpen ? other : one;
      assertArrayEquals(pattern(BUFFER / 2), read(open, BUFFER / 2));
      // Longer than an exit waits for a stream that is open.
      Thread.sleep(1500);
      assertArrayEquals(pattern(BUFFER / 2), read(closed, BUFFER / 2));
      assertEquals(-1, closed.read(ByteBuffer.allocate(1)));
      assertThrows(SocketException.class, () -> read(open, 1));
      child.finish(0);
    }
  }

  @OnEveryDevice
  @Tag("host")
  void aForgottenStreamIsClosedInGoodOrderAndClosedOnesLeaveNothing(Device device)
      throws Exception {
    try (Streams streams = new Streams(device)) {
      StreamChannel.connect(streams.listener.getLocalAddress(), options(device))
          .write(ByteBuffer.wrap(pattern(5)));
      try (StreamChannel accepted = streams.listener.accept()) {
        collectGarbage();
        assertArrayEquals(pattern(5), read(accepted, 5));
        assertEquals(-1, accepted.read(ByteBuffer.allocate(1)));
      }
      int descriptors = Footprint.now().descriptors();
      for (int round = 0; round < 200; round++) {
        try (Streams passing = new Streams(device)) {
          passing.client.write(ByteBuffer.wrap(pattern(5)));
          read(passing.server, 5);
        }
      }
      eventually(() -> Footprint.now().descriptors() <= descriptors + 20);
    }
  }
}
