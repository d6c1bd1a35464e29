package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.concurrent.Future;

/** Two connected workers, whose small buffers give short transfers many windows. */
final class Workers implements AutoCloseable {
  /** Longer than a frame, a staging buffer and a chunk, and no multiple of any. */
  static final int LONG = 100_003;

  static final Duration SOON = Duration.ofMillis(Fixtures.PATIENCE);
  static final Duration BRIEFLY = Duration.ofMillis(Fixtures.MOMENT);

  final Worker client;
  final Worker server;
  final Peer toServer;
  final Peer toClient;

  /** The server drives itself, and the client moves only when the test makes it. */
  Workers(Device device) throws Exception {
    this(device, true);
  }

  Workers(Device device, boolean serverHasThread) throws Exception {
    client = Worker.open(options(device));
    server = Worker.open(options(device).setProgressThread(serverHasThread));
    InetSocketAddress address = server.listen(device.port(0));
    Future<Peer> accepted = Fixtures.inBackground(server::accept);
    toServer = client.connect(address);
    toClient = accepted.get();
  }

  static WorkerOptions options(Device device) {
    return new WorkerOptions()
        .setDevice(device.toString())
        .setStagingSize(16 << 10)
        .setChunkSize(32 << 10)
        .setMaxPeers(4)
        .setTimeout(SOON);
  }

  static MemoryRegion filled(Worker worker, byte[] bytes) throws IOException {
    MemoryRegion region = worker.allocate(bytes.length);
    region.getBuffer().put(bytes);
    return region;
  }

  static void assertNotice(Notice.Kind kind, long id, Peer from) throws IOException {
    Notice notice = from.getWorker().probe(SOON);
    assertEquals(kind, notice.getKind());
    assertEquals(id, notice.getId());
    assertEquals(from, notice.getPeer());
    assertNull(notice.getFailure());
  }

  /** Returns a new request of the client's. */
  Request request() {
    return client.newRequest();
  }

  /** Closes both at once, as each waits for the other to take what it has sent. */
  @Override
  public void close() throws IOException {
    Future<?> other =
        Fixtures.inBackground(
            () -> {
              server.close();
              return null;
            });
    client.close();
    assertDoesNotThrow(() -> other.get());
  }
}
