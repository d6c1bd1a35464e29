package io.ferroverbs.spark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;

/** Whom a server serves, and with how much. */
class BlockServerTest {
  private static final Duration MINUTE = Duration.ofMinutes(1);

  private static byte[] request(Rig rig, String... names) throws IOException {
    return Wire.request(rig.contact.token(), names).array();
  }

  private static long descriptors(String part) throws IOException {
    try (Stream<Path> all = Files.list(Path.of("/proc/self/fd"))) {
      return all.filter(it -> targetOf(it).contains(part)).count();
    }
  }

  private static String targetOf(Path descriptor) {
    try {
      return Files.readSymbolicLink(descriptor).toString();
    } catch (IOException closed) {
      return "";
    }
  }

  /** A slot that is being read may be registered a second time. */
  private static void assertWithinBudget(Rig rig, int peers) {
    long most = 2 * rig.terms.settings().memory() + peers * (68L << 10) + 4096;
    assertTrue(rig.server.registeredBytes() <= most);
  }

  @OnBothDevices
  void onlyThoseWithTheSecretAreServed(String device) throws Exception {
    try (Rig rig = new Rig(Rig.terms(device, "the secret", MINUTE))) {
      String[] names = rig.write(0, 100);
      for (String secret : Arrays.asList("another secret", null)) {
        BlockFetcher stranger = rig.fetcher(Rig.terms(device, secret, MINUTE));
        rig.fetch(stranger, rig.contact, names).assertFailed("secret");
      }
      assertEquals(0, rig.metrics.servedBlocks.getCount());
      rig.fetch(rig.fetcher(), rig.contact, names).assertIntact(rig.blocks);
    }
  }

  @Test
  void aPortThatHasChangedHandsGivesNoBlock() throws Exception {
    try (Rig rig = new Rig("shm0")) {
      Contact stale = new Contact(rig.contact.address(), rig.contact.token() + 1);
      rig.fetch(rig.fetcher(), stale, rig.write(0, 100)).assertFailed("");
      assertEquals(0, rig.metrics.servedBlocks.getCount());
    }
  }

  @Test
  void anotherVersionIsRefusedByName() throws Exception {
    try (Rig rig = new Rig("shm0");
        Worker client = Worker.open(rig.terms.options().setIntroduction(new byte[] {2}))) {
      String refusal =
          assertThrows(IOException.class, () -> client.connect(rig.contact.address())).getMessage();
      assertTrue(refusal.contains("only version 1 of the shuffle protocol"), refusal);
    }
  }

  @OnBothDevices
  void badRequestsGetNoBytesAndHarmNobody(String device) throws Exception {
    try (Rig rig = new Rig(device);
        Worker client = rig.bareClient()) {
      String[] names = rig.write(0, 100, 200);
      byte[] good = request(rig, names);
      for (int length : new int[] {0, 8, good.length - 1, Wire.LONGEST_REQUEST + Wire.BLOCK_NAME}) {
        Peer peer = client.connect(rig.contact.address());
        peer.send(1, Arrays.copyOf(good, length));
        assertThrows(IOException.class, () -> peer.receive(Worker.ANY_TAG));
        peer.abort();
      }
      Peer peer = client.connect(rig.contact.address());
      for (String block : List.of("0_0_2", "0_0_-1", "0_0_2_1", "0_0_2147483647", "-1_0_0")) {
        peer.send(5, request(rig, "shuffle_" + block));
        Message answer = peer.receive(Worker.ANY_TAG);
        assertEquals(Wire.flip(5), answer.getTag(), new String(answer.getBytes(), UTF_8));
      }
      assertEquals(0, rig.metrics.servedBytes.getCount());
      rig.fetch(rig.fetcher(), rig.contact, names).assertIntact(rig.blocks);
    }
  }

  @OnBothDevices
  void aReaderThatTakesNothingDelaysNobodyAndIsDropped(String device) throws Exception {
    try (Rig rig = new Rig(Rig.terms(device, null, Duration.ofSeconds(3)));
        Worker client = rig.bareClient()) {
      String[] names = rig.write(0, 20_000_000);
      Peer idle = client.connect(rig.contact.address());
      for (int tag = 1; tag <= Wire.MOST_REQUESTS; tag++) {
        idle.send(tag, request(rig, names));
      }
      Rig.await("it is sent chunks", () -> rig.metrics.servedBytes.getCount() > 3 * Wire.CHUNK);
      rig.fetch(rig.fetcher(), rig.contact, names).assertIntact(rig.blocks);
      assertTrue(rig.metrics.servedBytes.getCount() < 20_000_000 + 5 * Wire.CHUNK);
      Rig.await("it is dropped", () -> !idle.isConnected());
      idle.abort();
      Rig.await("its slots are freed", () -> rig.server.registeredBytes() < Wire.CHUNK);
    }
  }

  @Test
  void readersThatHoldAllSlotsAreDroppedSoon() throws Exception {
    try (Rig rig = new Rig(Rig.terms("shm0", null, Duration.ofHours(1)));
        Worker client = rig.bareClient()) {
      String[] names = rig.write(0, 20_000_000);
      for (int reader = 0; reader < 2; reader++) {
        client.connect(rig.contact.address()).send(1, request(rig, names));
      }
      Rig.await("they have all", () -> rig.metrics.servedBytes.getCount() > 7 * Wire.CHUNK);
      rig.fetch(rig.fetcher(), rig.contact, names).assertIntact(rig.blocks);
      assertTrue(rig.metrics.memoryWaits.getCount() > 0);
      client.getPeers().forEach(Peer::abort);
    }
  }

  @Test
  void aReaderWithTooManyRequestsIsDropped() throws Exception {
    try (Rig rig = new Rig("shm0");
        Worker client = rig.bareClient()) {
      byte[] request = request(rig, rig.write(0, 20_000_000));
      Peer greedy = client.connect(rig.contact.address());
      for (int tag = 1; tag <= 2 * Wire.MOST_REQUESTS && greedy.isConnected(); tag++) {
        client.newRequest().setMemory(request).send(greedy, tag);
      }
      Rig.await("it is dropped", () -> !greedy.isConnected());
      greedy.abort();
    }
  }

  @OnBothDevices
  void filesAndMemoryKeepToTheirBudgetsAndAreGivenBack(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String[] names = new String[4 * MapOutputs.MOST_KEPT];
      for (int map = 0; map < names.length; map++) {
        names[map] = rig.write(map, 20_000)[0];
      }
      BlockFetcher fetcher = rig.fetcher();
      long mostFiles = 0;
      for (int round = 0; round < 3; round++) {
        List<Arrivals> fetches = new ArrayList<>();
        for (int host = 1; host <= 8; host++) {
          fetches.add(rig.fetch(fetcher, rig.contactAt("127.0.0." + host), names));
        }
        for (Arrivals fetch : fetches) {
          mostFiles = Math.max(mostFiles, descriptors(rig.folder.toString()));
          assertWithinBudget(rig, 8);
          fetch.assertIntact(rig.blocks);
        }
      }
      assertTrue(mostFiles > 0 && mostFiles <= 2 * (MapOutputs.MOST_KEPT + 8), "" + mostFiles);
      assertTrue(rig.metrics.memoryWaits.getCount() > 0);
      Rig.await("the files are closed", () -> descriptors(rig.folder.toString()) == 0);
      Rig.await("the slots are freed", () -> rig.server.registeredBytes() < Wire.CHUNK);
    }
  }

  @OnBothDevices
  void twoThousandExecutorsAreServedAtOnce(String device) throws Exception {
    try (Rig rig = new Rig(device)) {
      String[] names = rig.write(0, 100_000, 5000);
      BlockFetcher fetcher = rig.fetcher();
      List<Arrivals> fetches = new ArrayList<>();
      for (int at = 0; at < 2000; at++) {
        Contact contact = rig.contactAt("127.1." + at / 250 + "." + (1 + at % 250));
        fetches.add(rig.fetch(fetcher, contact, names));
      }
      for (Arrivals fetch : fetches) {
        fetch.assertIntact(rig.blocks);
      }
      assertEquals(2000, rig.server.worker.getPeers().size());
      assertWithinBudget(rig, 2000);
    }
  }

  @Test
  void aTakenPortGivesWayToTheNext() throws Exception {
    SparkConf conf = new SparkConf(false).set("spark.ferroverbs.port", "7471");
    Terms terms = new Terms(Settings.of(conf), null, MINUTE);
    InetAddress ip = InetAddress.getLoopbackAddress();
    try (Rig first = new Rig(terms);
        BlockServer second = new BlockServer(terms, first::pathsOf, first.metrics)) {
      assertThrows(IOException.class, () -> second.listen(ip, 0));
      second.listen(ip, 1);
      assertEquals(7472, second.contact().address().getPort());
    }
  }
}
