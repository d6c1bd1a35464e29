package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.stream.IntStream;
import org.apache.spark.network.buffer.NioManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.network.shuffle.DownloadFile;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.SimpleDownloadFile;
import org.apache.spark.network.util.TransportConf;
import org.junit.jupiter.api.Test;

/** The plugin as Spark's reader sees it. */
class ShuffleClientTest {
  private final List<Throwable> warnings = new CopyOnWriteArrayList<>();

  /** Stands for Spark's own client, which has these blocks. */
  private Fallback fallback(Rig rig, Map<String, byte[]> blocks) {
    BlockStoreClient sparks =
        new BlockStoreClient() {
          @Override
          public void fetchBlocks(
              String host,
              int port,
              String executor,
              String[] names,
              BlockFetchingListener listener,
              DownloadFileManager files) {
            for (String name : names) {
              if (blocks.containsKey(name)) {
                listener.onBlockFetchSuccess(
                    name, new NioManagedBuffer(ByteBuffer.wrap(blocks.get(name))));
              } else {
                listener.onBlockFetchFailure(name, new Exception("the executor is dead"));
              }
            }
          }

          @Override
          public void close() {}
        };
    return new Fallback(sparks, rig.metrics, (trouble, cause) -> warnings.add(cause));
  }

  private static final class Downloads implements DownloadFileManager {
    final List<File> files = new CopyOnWriteArrayList<>();
    final Rig rig;
    volatile boolean isTaskRunning = true;

    Downloads(Rig rig) {
      this.rig = rig;
    }

    @Override
    public DownloadFile createTempFile(TransportConf transport) {
      File file = rig.folder.resolve("download-" + files.size()).toFile();
      files.add(file);
      return new SimpleDownloadFile(file, transport);
    }

    @Override
    public boolean registerTempFileToClean(DownloadFile file) {
      return isTaskRunning;
    }
  }

  @OnBothDevices
  void blocksOfEverySizeArriveInMemoryAndOnDisk(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      int room = Wire.CHUNK - Wire.CHUNK_HEAD - Wire.PIECE_HEAD;
      String[] names =
          rig.write(1L << 40, room, room - Wire.PIECE_HEAD, 1, 0, room + 1, 65_536, 9_000_001, 7);
      ShuffleClient client = rig.client(fallback(rig, Map.of()), false);
      Downloads downloads = new Downloads(rig);
      Rig.fetch(client, null, names).assertIntact(rig.blocks);
      Rig.fetch(client, downloads, names).assertIntact(rig.blocks);
      assertEquals(names.length, downloads.files.size());
      long bytes = 2 * rig.blocks.values().stream().mapToLong(it -> it.length).sum();
      assertEquals(bytes, rig.metrics.fetchedBytes.getCount());
      assertEquals(2 * names.length, rig.metrics.fetchedBlocks.getCount());
      assertEquals(2, rig.metrics.fetches.getCount());
      assertTrue(rig.metrics.fetchWaitNanos.getCount() > 0);
      // On shm0 the owner does not see a read of memory that its peer has mapped.
      long read = rig.server.worker.getCounters().getBytesReadByPeers();
      assertTrue(read > (device.equals("tcp0") ? bytes * 0.99 : 0), "bytes read by RDMA: " + read);
    }
  }

  @OnBothDevices
  void aBatchIsItsBlocksEndToEnd(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String[] names = rig.write(3, 10, 20, 0, 2_000_000, 40);
      ByteBuffer batch = ByteBuffer.allocate(2_000_020);
      Arrays.stream(names, 1, 4).map(rig.blocks::get).forEach(batch::put);
      Rig.fetch(rig.client(fallback(rig, Map.of()), true), null, "shuffle_0_3_1_4")
          .assertIntact(Map.of("shuffle_0_3_1_4", batch.array()));
    }
  }

  @OnBothDevices
  void moreBlocksThanTheOpenRequestsHoldArrive(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      int count = Wire.MOST_BLOCKS * (Wire.MOST_REQUESTS + 2) + 1;
      String[] names = rig.write(0, IntStream.range(0, count).map(it -> it % 700).toArray());
      Rig.fetch(rig.client(fallback(rig, Map.of()), false), null, names).assertIntact(rig.blocks);
    }
  }

  @OnBothDevices
  void whatWeCannotFetchGoesBySparksClientAndIsLoggedOnce(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String whole = rig.write(0, 3_000_000)[0];
      String cut = rig.write(1, 3_000_000)[0];
      String later = rig.write(2, 100)[0];
      try (var file = new RandomAccessFile(rig.folder.resolve("0_1.data").toFile(), "rw")) {
        file.setLength(2_500_000);
      }
      ShuffleClient client = rig.client(fallback(rig, rig.blocks), false);
      Downloads downloads = new Downloads(rig);
      Rig.fetch(client, null, whole, cut, later).assertIntact(rig.blocks);
      Rig.fetch(client, downloads, cut).assertIntact(rig.blocks);
      assertFalse(downloads.files.get(0).exists());
      assertEquals(3_000_000, rig.metrics.fetchedBytes.getCount());
      assertEquals(6_000_100, rig.metrics.fallbackBytes.getCount());
      assertEquals(3, rig.metrics.fallbackBlocks.getCount());
      assertEquals(1, warnings.size());
      assertTrue(warnings.get(0).getMessage().contains("0_1.data has less than"));
    }
  }

  @Test
  void aBlockOfAnotherKindIsSparksAndHarmsNoOtherFetch() throws Exception {
    try (Rig rig = new Rig("shm0")) {
      String[] large = rig.write(0, 50_000_000);
      rig.blocks.put("rdd_1_2", new byte[] {1});
      ShuffleClient client = rig.client(fallback(rig, rig.blocks), false);
      Arrivals other = Rig.fetch(client, null, large);
      Rig.fetch(client, null, "rdd_1_2").assertIntact(rig.blocks);
      other.assertIntact(rig.blocks);
      assertEquals(1, rig.metrics.fallbackBlocks.getCount());
    }
  }

  @OnBothDevices
  void aLostExecutorFailsAsSparkHasItAndIsNoFallback(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String[] names = rig.write(0, 100);
      ShuffleClient client = rig.client(fallback(rig, Map.of()), false);
      Rig.fetch(client, null, names).assertIntact(rig.blocks);
      rig.server.close();
      for (int again = 0; again < 3; again++) {
        Rig.fetch(client, null, names).assertFailed("the executor is dead");
      }
      assertEquals(0, rig.metrics.fallbackBlocks.getCount() + warnings.size());
    }
  }

  @Test
  void ifStrictSparkRetriesAndThenGetsTheCause() throws Exception {
    try (Rig rig = new Rig("shm0")) {
      String[] names = rig.write(0, 100, 200);
      Files.delete(rig.folder.resolve("0_0.index"));
      Arrivals arrivals = Rig.fetch(rig.client(fallback(rig, rig.blocks), true), null, names);
      arrivals.assertFailed("spark.ferroverbs.strict is set");
      arrivals.assertFailed("NoSuchFileException");
      assertEquals(1 + Rig.TRANSPORT.maxIORetries(), rig.metrics.failedFetches.getCount());
    }
  }

  @Test
  void theDownloadOfATaskThatHasEndedIsDeleted() throws Exception {
    try (Rig rig = new Rig("shm0")) {
      String[] names = rig.write(0, 100);
      Downloads downloads = new Downloads(rig);
      downloads.isTaskRunning = false;
      Rig.fetch(rig.client(fallback(rig, Map.of()), false), downloads, names).outcomeOf(names[0]);
      assertFalse(downloads.files.get(0).exists());
    }
  }

  @Test
  void anInterruptWhileAskingTheDriverFailsTheBlocksAndStays() throws Exception {
    try (Rig rig = new Rig("shm0")) {
      ShuffleClient.Route interrupted =
          (executor, fetch) -> {
            throw new InterruptedException();
          };
      Fallback fallback = fallback(rig, rig.blocks);
      Settings settings = rig.terms.settings();
      ShuffleClient client =
          new ShuffleClient(interrupted, fallback, settings, Rig.TRANSPORT, rig.metrics);
      String[] names = rig.write(0, 100);
      Arrivals arrivals = Rig.fetch(client, null, names);
      assertTrue(Thread.interrupted());
      assertInstanceOf(InterruptedException.class, arrivals.outcomeOf(names[0]));
    }
  }
}
