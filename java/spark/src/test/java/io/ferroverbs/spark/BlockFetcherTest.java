package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;

import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Worker;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** A fetcher whose servers fail. */
class BlockFetcherTest {
  private static final InetSocketAddress LOOPBACK = new InetSocketAddress("127.0.0.1", 0);
  private static final String BLOCK = "shuffle_0_0_0";

  private static byte[] piece(long size, int length, int bytes) {
    return ByteBuffer.allocate(Wire.CHUNK_HEAD + Wire.PIECE_HEAD + bytes)
        .putInt(0)
        .putLong(size)
        .putInt(length)
        .array();
  }

  @OnBothDevices
  void eachBlockIsReportedOnceWheneverTheServerGoes(String device) throws Exception {
    for (int served = 0; served < 20; served += 4) {
      try (Rig rig = new Rig(device)) {
        int[] sizes = new int[30];
        Arrays.fill(sizes, 1_500_000);
        String[] names = rig.write(0, sizes);
        Arrivals arrivals = rig.fetch(rig.fetcher(), rig.contact, names);
        while (rig.metrics.servedBlocks.getCount() < served) {
          Thread.yield();
        }
        rig.server.worker.getPeers().forEach(peer -> peer.abort());
        for (String name : names) {
          if (arrivals.outcomeOf(name) instanceof byte[] bytes) {
            assertArrayEquals(rig.blocks.get(name), bytes);
          } else {
            assertInstanceOf(Throwable.class, arrivals.outcomeOf(name));
          }
        }
      }
    }
  }

  @Test
  void aGarbledReplyFailsItsFetch() throws Exception {
    try (Rig rig = new Rig("shm0");
        Worker server = rig.bareClient()) {
      Contact contact = new Contact(server.listen(LOOPBACK), 0);
      BlockFetcher fetcher = rig.fetcher();
      Map<byte[], String> replies =
          Map.of(
              ByteBuffer.wrap(piece(1, 1, 1)).putInt(1).array(),
              "a chunk of the reply is lost",
              new byte[5],
              "IndexOutOfBounds",
              piece(10, 10, 5),
              "IndexOutOfBounds",
              piece(10, 11, 11),
              "more than was asked for",
              piece(10, -1, 0),
              "more than was asked for",
              piece(3L << 30, 1, 1),
              "too many to fetch into memory",
              new byte[Wire.CHUNK + 1],
              "longer than a chunk");
      for (Map.Entry<byte[], String> reply : replies.entrySet()) {
        Arrivals arrivals = rig.fetch(fetcher, contact, BLOCK);
        Message request = server.receive(Worker.ANY_TAG);
        server.newRequest().setMemory(reply.getKey()).send(request.getPeer(), request.getTag());
        arrivals.assertFailed(reply.getValue());
        request.getPeer().abort();
      }
    }
  }

  @OnBothDevices
  void aSilentServerTimesOutAndAnIdleConnectionIsClosed(String device) throws Exception {
    try (Rig rig = new Rig(device);
        Worker silent = rig.bareClient()) {
      BlockFetcher fetcher = rig.fetcher(Rig.terms(device, null, Duration.ofSeconds(2)));
      String[] names = rig.write(0, 100);
      Arrivals waiting = rig.fetch(fetcher, new Contact(silent.listen(LOOPBACK), 0), BLOCK);
      rig.fetch(fetcher, rig.contact, names).assertIntact(rig.blocks);
      waiting.assertFailed("has sent no block for 2000 ms");
      Rig.await("the idle one is closed", () -> rig.server.worker.getPeers().isEmpty());
      assertEquals(0, rig.server.worker.getCounters().getLostPeers());
      rig.fetch(fetcher, rig.contact, names).assertIntact(rig.blocks);
    }
  }

  @OnBothDevices
  void aServerThatRefusedIsCalledAgain(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String[] names = rig.write(0, 100);
      BlockFetcher fetcher = rig.fetcher();
      rig.server.worker.stopListening();
      rig.fetch(fetcher, rig.contact, names).assertFailed("");
      rig.server.worker.listen(rig.contact.address());
      Rig.await(
          "a fetch succeeds",
          () -> rig.fetch(fetcher, rig.contact, names).outcomeOf(BLOCK) instanceof byte[]);
    }
  }

  @Test
  void aFetcherThatStopsFailsWhatIsOpenAndWhatComesLater() throws Exception {
    try (Rig rig = new Rig("shm0");
        Worker silent = rig.bareClient()) {
      BlockFetcher fetcher = rig.fetcher();
      Arrivals open = rig.fetch(fetcher, new Contact(silent.listen(LOOPBACK), 0), BLOCK);
      silent.receive(Worker.ANY_TAG);
      fetcher.close();
      open.assertFailed("the executor is stopping");
      rig.fetch(fetcher, rig.contact, BLOCK).assertFailed("the executor is stopping");
    }
  }
}
