package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static io.ferroverbs.tests.Workers.LONG;
import static io.ferroverbs.tests.Workers.assertNotice;
import static io.ferroverbs.tests.Workers.filled;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind;
import io.ferroverbs.transfer.Details;
import io.ferroverbs.transfer.Layout;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Operation;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Plan;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Strategy;
import io.ferroverbs.transfer.Window;
import io.ferroverbs.transfer.Worker;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/** The transfer layer's puts and gets, with their ids and layouts. */
class PutGetTest {
  @OnEveryDevice
  void bothSidesLearnOfAPutAndOfAGet(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      MemoryRegion board = pair.server.allocate(LONG + 1);
      RemoteRegion remote = RemoteRegion.fromBytes(RemoteRegion.of(board).toBytes());
      Request request = pair.request().setRemote(remote, 1);
      request.setMemory(pattern(LONG)).setLocalId(1).setRemoteId(-2).put(pair.toServer);
      assertNotice(Notice.Kind.LOCAL_PUT, 1, pair.toServer);
      assertNotice(Notice.Kind.REMOTE_PUT, -2, pair.toClient);
      assertEquals(ByteBuffer.wrap(pattern(LONG)), board.getBuffer(1, LONG));

      MemoryRegion copy = pair.client.allocate(LONG);
      request.setMemory(copy).setLocalId(3).setRemoteId(4).get(pair.toServer);
      assertNotice(Notice.Kind.LOCAL_GET, 3, pair.toServer);
      assertArrayEquals(pattern(LONG), contents(copy));
      assertNotice(Notice.Kind.REMOTE_GET, 4, pair.toClient);
      assertNull(pair.server.probe(BRIEFLY));
    }
  }

  @OnEveryDevice
  void manyNoticesComeInOneCallAndInOrder(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      for (int length = 0; length <= 64; length++) {
        pair.request().setRemoteId(pattern(length)).put(pair.toServer).await();
      }
      pair.toServer.send(0, new byte[0]);
      pair.server.receive(0);
      Notice[] notices = new Notice[100];
      assertEquals(64, pair.toClient.probe(notices));
      for (int length = 0; length < 64; length++) {
        assertArrayEquals(pattern(length), notices[length].getIdBytes());
      }
      assertEquals(ByteBuffer.wrap(pattern(8)).getLong(), notices[8].getId());
      assertThrows(IllegalStateException.class, notices[7]::getId);
      assertEquals(1, pair.server.probe(notices));
      assertEquals(64, notices[0].getIdLength());
    }
  }

  @OnEveryDevice
  void everyStrategyMovesTheSameBytesAndLeavesTheHoles(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Layout row = Layout.indexed(new long[] {1, 20}, new long[] {3, 5});
      Layout layout = Layout.sequence(Layout.contiguous(2), row.repeated(300, 64).at(64));
      int[] offsets =
          IntStream.range(0, 301 * 64)
              .filter(
                  at -> at < 64 ? at < 2 : List.of(1, 2, 3, 20, 21, 22, 23, 24).contains(at % 64))
              .toArray();
      assertEquals(offsets.length, layout.getSize());
      byte[] wanted = pattern(offsets.length);
      byte[] expected = pattern(301 * 64);
      byte[] spread = new byte[2 * wanted.length];
      for (int index = 0; index < wanted.length; index++) {
        expected[offsets[index]] = wanted[index];
        spread[2 * index] = wanted[index];
      }
      for (Strategy strategy :
          Arrays.asList(null, Strategy.SIEVE, Strategy.LISTS, Strategy.BLOCKS)) {
        MemoryRegion board = filled(pair.server, pattern(expected.length));
        Request request = pair.request().setRemote(RemoteRegion.of(board)).setRemoteLayout(layout);
        request
            .setStrategy(strategy)
            .setExclusive(true)
            .setMemory(wanted)
            .put(pair.toServer)
            .await();
        byte[] back = new byte[spread.length];
        request.setLocalLayout(Layout.strided(wanted.length, 1, 2)).setMemory(back);
        request.get(pair.toServer).await();
        assertArrayEquals(spread, back);
        assertArrayEquals(expected, contents(board));
      }
    }
  }

  @OnEveryDevice
  void aPlanSievesAPutOnlyIfItIsExclusive(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request request =
          pair.request()
              .setMemory(pair.client.allocate(8000))
              .setRemote(RemoteRegion.of(pair.server.allocate(LONG)), 7)
              .setRemoteLayout(Layout.strided(1000, 8, 64));
      Plan plan = request.explainGet(pair.toServer);
      assertEquals(Operation.GET, plan.getOperation());
      assertEquals(7, plan.getDisplacement());
      assertEquals(16 << 10, plan.getBufferSize());
      Window second = plan.windows().toList().get(1);
      assertEquals(Strategy.SIEVE, second.getStrategy());
      assertEquals(
          List.of(16_384L, 16_328L, 2048L, 4096L),
          List.of(
              second.getRemoteOffset(),
              second.getSpan(),
              second.getWantedStart(),
              second.getWantedEnd()));
      assertTrue(second.isStaged() && second.getRequestCount() == 1);
      assertEquals(256, second.getBlocks().size());
      assertEquals(new Window.Block(16_384 + 64, 8), second.getBlocks().get(1));
      assertMentions("Sieve", plan);
      Predicate<Window> sieved = window -> window.getStrategy() == Strategy.SIEVE;
      assertTrue(request.explainPut(pair.toServer).windows().noneMatch(sieved));
      assertTrue(request.setExclusive(true).explainPut(pair.toServer).windows().allMatch(sieved));
    }
  }

  @OnEveryDevice
  void aLiveRequestShowsWhatRemains(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      MemoryRegion board = pair.server.allocate(8 << 20);
      Request get = pair.request().setMemory(new byte[8 << 20]).setRemote(RemoteRegion.of(board));
      get.setLocalId(-2).setRemoteId(pattern(64)).setExclusive(true);
      Details details = get.setGroup(9).setAttachment(board).get(pair.toServer).inspect();
      assertEquals(-2, ByteBuffer.wrap(details.getLocalId()).getLong());
      assertArrayEquals(pattern(64), details.getRemoteId());
      assertTrue(details.isExclusive());
      assertNull(details.getSendMode());
      assertSame(board, details.getAttachment());
      assertEquals(Details.State.MOVING, details.getState());
      assertEquals(9, details.getGroup());
      assertEquals(8 << 20, details.getSize());
      assertEquals(board.getAddress(), details.getRemoteAddress());
      assertTrue(details.getRemaining() > 0 && details.getCompletionsOwed() > 0);
      assertTrue(details.getWireBytes() > 0 && details.getStagingAddress() > 0);
      assertNotEquals(0, details.getWorkRequestId());
      assertTrue(details.getWindow().isStaged());
      assertFalse(details.isRegistered() || details.needsAcknowledgement());
      pair.client.awaitGroup(9);
      assertTrue(get.isDone());
      assertNull(get.inspect());
      assertSame(board, get.getAttachment());
    }
  }

  @OnEveryDevice
  void mistakesAreNamedAndLeaveTheRequestUsable(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Peer peer = pair.toServer;
      RemoteRegion remote = RemoteRegion.of(filled(pair.server, pattern(8)));
      byte[] bytes = new byte[8];
      Request request = pair.request().setMemory(bytes);
      assertInvalid("remote", () -> request.get(peer));
      assertInvalid("8", () -> request.setRemote(remote, 1).setLocalId(1).get(peer));
      assertNull(pair.client.probe(Duration.ZERO));
      request.setRemote(remote);
      assertInvalid("64", () -> request.setRemoteId(new byte[65]));
      assertInvalid("tag", () -> request.send(peer, Worker.ANY_TAG));
      assertFails(Kind.FOREIGN, "different workers", () -> request.get(pair.toClient));
      Layout backwards = Layout.indexed(new long[] {4, 0}, new long[] {4, 4});
      assertInvalid("ascend", () -> request.setRemoteLayout(backwards).put(peer));
      request.setRemoteLayout(null);
      assertThrows(IllegalArgumentException.class, () -> request.setMemory(bytes, 4, 5).get(peer));
      assertThrows(IllegalArgumentException.class, () -> request.setMemory(bytes, -1, 1).get(peer));
      ByteBuffer readOnly = ByteBuffer.allocateDirect(8).asReadOnlyBuffer();
      assertInvalid("read-only", () -> request.setMemory(readOnly).get(peer));
      MemoryRegion closed = pair.client.allocate(8);
      request.setMemory(closed);
      closed.close();
      assertFails(Kind.CLOSED, "closed", () -> request.get(peer));
      assertThrows(IllegalArgumentException.class, () -> Layout.strided(Long.MAX_VALUE, 8, 64));
      assertThrows(IllegalArgumentException.class, () -> RemoteRegion.fromBytes(new byte[3]));
      assertInvalid("chunk size", () -> Worker.open(Workers.options(device).setChunkSize(0)));
      request.setMemory(bytes).get(peer).await();
      assertArrayEquals(pattern(8), bytes);
    }
  }
}
