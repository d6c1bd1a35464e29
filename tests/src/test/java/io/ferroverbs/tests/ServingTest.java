package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.CLOSED;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.CONNECTION;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.FOREIGN;
import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.NO_SPACE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static io.ferroverbs.tests.Workers.LONG;
import static io.ferroverbs.tests.Workers.SOON;
import static java.time.Duration.ZERO;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.transfer.Counters;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.PeerEvent;
import io.ferroverbs.transfer.PeerEvent.Kind;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.SendMode;
import io.ferroverbs.transfer.Share;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class ServingTest {
  private static final int BOTH = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

  private static void assertEvents(Peer peer, Kind... kinds) throws IOException {
    for (Kind kind : kinds) {
      PeerEvent event = peer.getWorker().nextEvent(SOON);
      assertEquals(List.of(kind, peer), List.of(event.getKind(), event.getPeer()));
    }
  }

  @OnEveryDevice
  void connectingAndClosingWithoutBlockingEndWithEvents(Device device) throws Exception {
    try (Worker server = Worker.open(Workers.options(device).setProgressThread(true));
        Worker client = Worker.open(Workers.options(device))) {
      InetSocketAddress address = server.listen(device.port(0));
      Peer early = client.startConnect(address);
      assertFalse(early.isConnected() || early.isWritable());
      assertEvents(early, Kind.CONNECTED);
      assertTrue(early.awaitConnected(ZERO) && early.isConnected());
      Peer seen = server.accept();
      assertEquals(List.of(seen), server.getPeers());

      server.stopListening();
      Peer late = client.startConnect(address);
      assertEvents(late, Kind.LOST);
      assertFails(CONNECTION, "", () -> late.awaitConnected(ZERO));
      early.send(1, new byte[0]);
      early.startClose();
      assertEvents(early, Kind.CLOSED);
      assertEvents(seen, Kind.CONNECTED, Kind.CLOSED);
      assertEquals(seen, server.receive(1).getPeer());
      assertEquals(List.of(), server.getPeers());
      assertNull(server.nextEvent(ZERO));
    }
  }

  @OnEveryDevice
  void anAbortEndsTheRequestsAtOnceAndThePeerHearsOfALoss(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request send =
          pair.request().setMemory(ByteBuffer.allocateDirect(LONG)).send(pair.toServer, 1);
      Request receive = pair.request().receive(pair.toServer, 1);
      pair.toServer.abort();
      assertTrue(send.isDone() && receive.isDone());
      assertFails(CLOSED, "aborted", send::await);
      assertEvents(pair.toClient, Kind.CONNECTED, Kind.LOST);
      assertEquals(1, pair.server.getCounters().getLostPeers());
    }
  }

  /** There the reader copies by itself, and so may be half-way when the owner gives up on it. */
  @Test
  @Tag("host")
  void aReadOnShm0NeverGivesWhatItsOwnerWroteAfterAnAbort() throws Exception {
    int length = 256 << 20;
    try (Worker server =
            Worker.open(new WorkerOptions().setDevice("shm0").setProgressThread(true));
        Worker client = Worker.open(new WorkerOptions().setDevice("shm0").setChunkSize(length));
        MemoryRegion theirs = server.allocate(length);
        MemoryRegion own = client.allocatePrivate(length)) {
      Peer peer = client.connect(server.listen(Device.shm0().port(0)));
      Peer reader = server.accept();
      Request get = client.newRequest().setRemote(RemoteRegion.of(theirs));
      get.setMemory(own, 0, 1).get(peer).await();
      // The client maps the region once it has slept, and so has read its socket.
      assertNull(client.receive(1, Workers.BRIEFLY));
      theirs.getBuffer().put(0, (byte) 1);
      Future<?> read = inBackground(() -> get.setMemory(own).get(peer).await());
      while (own.getBuffer(0, 1).get() == 0) {
        Thread.yield();
      }
      reader.abort();
      theirs.getBuffer().put(length - 1, (byte) 2);
      try {
        read.get();
        assertEquals(0, own.getBuffer().get(length - 1));
      } catch (ExecutionException failed) {
        assertEquals(VerbsException.Kind.CONNECTION, get.getFailure().getKind());
      }
    }
  }

  @OnEveryDevice
  void smallPacketsTakeLessMemoryAndCarryEveryLength(Device device) throws Exception {
    try (Worker server = Worker.open(Workers.options(device).setProgressThread(true));
        Worker client =
            Worker.open(Workers.options(device).setPacketSize(1024).setProgressThread(true))) {
      Peer peer = client.connect(server.listen(device.port(0)));
      Peer caller = server.accept();
      assertEquals(64 * (1024 + 64), peer.getCounters().getRegisteredBytes());
      for (int length : new int[] {0, 1024, 1100, 64 << 10, LONG}) {
        byte[] bytes = new byte[length];
        new Random(length).nextBytes(bytes);
        client.newRequest().setMemory(bytes).send(peer, 1);
        server.newRequest().setMemory(server.receive(1).getBytes()).send(caller, 2);
        assertArrayEquals(bytes, peer.receive(2).getBytes());
      }
    }
    WorkerOptions tiny = Workers.options(device).setPacketSize(1000);
    Exception refusal = assertThrows(Exception.class, () -> Worker.open(tiny));
    assertTrue(refusal.getMessage().contains("the packet size is 1000"), refusal::getMessage);
  }

  @OnEveryDevice
  void aFullQueueRefusesUntilThePeerIsWritable(Device device) throws Exception {
    try (Worker server = Worker.open(Workers.options(device).setProgressThread(true));
        Worker client =
            Worker.open(
                Workers.options(device).setMaxQueuedBytes(2 * LONG).setMaxQueuedRequests(3))) {
      Peer peer = client.connect(server.listen(device.port(0)));
      client.newRequest().setMemory(new byte[LONG]).send(peer, 1);
      client.newRequest().setMemory(new byte[LONG]).send(peer, 1);
      assertEquals(2 * LONG, peer.getQueuedBytes());
      assertFalse(peer.isWritable());
      Request third = client.newRequest().setMemory(new byte[LONG]);
      assertFails(NO_SPACE, "is full: 200006 bytes", () -> third.send(peer, 1));
      assertEquals(1, peer.getCounters().getFailedRequests());
      Future<?> read = inBackground(() -> server.receive(1));
      assertEvents(peer, Kind.CONNECTED, Kind.WRITABLE);
      read.get();
      assertTrue(peer.isWritable());
      third.send(peer, 1);
    }
  }

  @OnEveryDevice
  void aLateReplyIsDiscarded(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      pair.toServer.send(1, new byte[8]);
      pair.server.peek(1, SOON);
      pair.toClient.discard(1);
      pair.server.discard(2);
      pair.toServer.send(1, new byte[LONG]);
      pair.request().send(pair.toServer, 2, SendMode.SYNCHRONOUS).await();
      pair.toServer.send(3, new byte[5]);
      assertEquals(3, pair.server.receive(Worker.ANY_TAG).getTag());
      Counters seen = pair.toClient.getCounters();
      assertEquals(
          List.of(3L, 0L, 1L, 5L),
          List.of(
              seen.getDiscardedMessages(),
              seen.getUnexpectedBytes(),
              seen.getMessagesReceived(),
              seen.toMap().get("bytes_received")));
      assertEquals(4, pair.client.getCounters().getMessagesSent());
      assertInvalid("ANY_TAG", () -> pair.server.discard(Worker.ANY_TAG));
    }
  }

  @OnEveryDevice
  void oneWaitEndsForARequestAMessageAWakeUpAndAnInterrupt(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request receive = pair.request().receive(pair.client, 1);
      eventually(() -> !pair.client.awaitProgress(BRIEFLY));
      pair.toClient.send(1, new byte[0]);
      assertTrue(pair.client.awaitProgress(SOON) && receive.isDone());
      pair.toClient.send(2, new byte[0]);
      assertTrue(pair.client.awaitProgress(SOON));
      assertEquals(2, pair.client.receive(Worker.ANY_TAG, ZERO).getTag());
      assertFalse(pair.client.awaitProgress(BRIEFLY));

      Future<Boolean> woken = inBackground(() -> pair.client.awaitProgress(SOON));
      Thread.sleep(Fixtures.MOMENT);
      pair.client.wakeUp();
      assertTrue(woken.get());
      pair.client.wakeUp();
      assertTrue(pair.client.awaitProgress(ZERO));
      Thread.currentThread().interrupt();
      assertThrows(InterruptedIOException.class, () -> pair.client.awaitProgress(SOON));
      assertTrue(Thread.interrupted());
    }
  }

  @OnEveryDevice
  void aReadOnlyHeapBufferIsReadAtEachStartAndNeverWritten(Device device) throws Exception {
    try (Workers pair = new Workers(device);
        MemoryRegion board = pair.server.allocate(1)) {
      byte[] bytes = {1, 2, 3};
      Request put =
          pair.request()
              .setMemory(ByteBuffer.wrap(bytes, 1, 1).asReadOnlyBuffer())
              .setRemote(RemoteRegion.of(board));
      for (byte value = 7; value < 9; value++) {
        bytes[1] = value;
        put.setRemoteId(value).put(pair.toServer).await();
        assertEquals(pair.toClient + ": REMOTE_PUT " + value, pair.server.probe().toString());
        assertEquals(value, board.getBuffer().get(0));
      }
      assertInvalid("read-only", () -> put.get(pair.toServer));
    }
  }

  @OnEveryDevice
  void aSendGathersAndAReceiveScatters(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      for (int length : new int[] {20, LONG}) {
        byte[] bytes = pattern(length);
        ByteBuffer direct =
            ByteBuffer.allocateDirect(length).put(bytes).position(7).asReadOnlyBuffer();
        ByteBuffer head = ByteBuffer.allocateDirect(3);
        ByteBuffer tail = ByteBuffer.allocate(length).position(3).slice();
        Request receive = pair.server.newRequest().setMemory(head, tail).receive(pair.toClient, 1);
        Request send =
            pair.request().setMemory(ByteBuffer.wrap(bytes, 0, 7), ByteBuffer.allocate(0), direct);
        assertEquals(length, send.send(pair.toServer, 1).await().getLength());
        receive.await();
        assertArrayEquals(bytes, ByteBuffer.allocate(length).put(head).put(tail).array());
        assertInvalid("read-only", () -> send.receive(pair.toServer, 1));
        send.setRemote(RemoteRegion.of(pair.server.allocate(length)));
        assertTrue(send.explainPut(pair.toServer).windows().allMatch(it -> it.isStaged()));
      }
    }
  }

  private interface Spoiler {
    RemoteRegion spoil(MemoryRegion pool, Share share) throws IOException;
  }

  @OnEveryDevice
  void anEditedOrRevokedShareGetsNoByte(Device device) throws Exception {
    for (Spoiler spoiler :
        List.<Spoiler>of(
            (pool, share) -> {
              ByteBuffer bytes =
                  ByteBuffer.wrap(share.getRemote().toBytes()).order(ByteOrder.LITTLE_ENDIAN);
              return RemoteRegion.fromBytes(bytes.putLong(8, pool.getAddress()).array());
            },
            (pool, share) -> {
              share.close();
              return share.getRemote();
            },
            (pool, share) -> {
              pool.close();
              return share.getRemote();
            })) {
      try (Workers pair = new Workers(device);
          MemoryRegion pool = pair.server.allocatePrivate(300);
          Share share = pair.server.share(pool, 100, 100, BOTH)) {
        pool.getBuffer().put(pattern(300));
        byte[] got = new byte[100];
        Request get = pair.request().setMemory(got).setRemote(share.getRemote());
        get.get(pair.toServer).await();
        assertArrayEquals(Arrays.copyOfRange(contents(pool), 100, 200), got);
        Arrays.fill(got, (byte) 0);
        get.setRemote(spoiler.spoil(pool, share)).get(pair.toServer);
        assertFails(CONNECTION, "has ended", get::await);
        assertArrayEquals(new byte[100], got);
      }
    }
  }

  @OnEveryDevice
  void sharingChecksItsArgumentsAndEndsWithItsRegion(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      long before = pair.server.getCounters().getRegisteredBytes();
      MemoryRegion pool = pair.server.allocatePrivate(300);
      assertInvalid("pass the region's end", () -> pair.server.share(pool, 201, 100, BOTH));
      assertInvalid("rights", () -> pair.server.share(pool, 0, 100, 0));
      assertFails(FOREIGN, "another protection domain", () -> pair.client.share(pool, 0, 1, BOTH));
      Request get = pair.request().setMemory(new byte[8]).setRemote(RemoteRegion.of(pool));
      assertInvalid("lacks the right", () -> get.get(pair.toServer));
      pair.server.share(pool, 0, 100, BOTH);
      assertEquals(before + 400, pair.server.getCounters().getRegisteredBytes());
      pool.close();
      assertEquals(before, pair.server.getCounters().getRegisteredBytes());
      assertFails(CLOSED, "closed", () -> pair.server.share(pool, 0, 100, BOTH));
    }
  }
}
