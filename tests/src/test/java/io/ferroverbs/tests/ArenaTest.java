package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.whole;
import static io.ferroverbs.tests.Workers.LONG;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.RegisterMemoryRegionMethod;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Source;
import io.ferroverbs.transfer.Worker;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

/** Buffers whose memory the program can free. The tests compile for Java 17, so they reflect. */
class ArenaTest {
  /** An arena that is shared, or confined to the thread that made it. */
  private record Arena(AutoCloseable real) implements AutoCloseable {
    static Arena of(String kind) throws Exception {
      return new Arena((AutoCloseable) foreign("Arena").getMethod("of" + kind).invoke(null));
    }

    private static Class<?> foreign(String name) throws ClassNotFoundException {
      return Class.forName("java.lang.foreign." + name);
    }

    ByteBuffer holding(byte[] bytes) throws Exception {
      Object segment =
          foreign("Arena").getMethod("allocate", long.class).invoke(real, (long) bytes.length);
      Object buffer = foreign("MemorySegment").getMethod("asByteBuffer").invoke(segment);
      return ((ByteBuffer) buffer).put(0, bytes);
    }

    boolean tryClose() throws Exception {
      try {
        real.close();
        return true;
      } catch (IllegalStateException held) {
        assertMentions("acquired", held);
        return false;
      }
    }

    @Override
    public void close() {
      assertDoesNotThrow(real::close);
    }
  }

  private static final List<String> KINDS = List.of("Shared", "Confined");

  private static void assertUnusable(String cause, Executable call) {
    String message = assertThrows(IllegalStateException.class, call).getMessage();
    assertMentions("the buffer's arena cannot be used", message);
    assertMentions(cause, message);
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void aRegionHoldsItsArenaUntilItIsClosed(Device device) throws Exception {
    for (String kind : KINDS) {
      try (Pair pair = new Pair(device);
          Arena arena = Arena.of(kind)) {
        ByteBuffer buffer = arena.holding(new byte[64]).slice(32, 32);
        MemoryRegion region =
            pair.server
                .domain
                .registerMemoryRegion(buffer, OPEN)
                .executeOrThrow()
                .getMemoryRegion();
        assertFalse(arena.tryClose());
        pair.place(
            remote(IBV_WR_RDMA_WRITE, region, whole(pair.client.filled(pattern(32), LOCAL))));
        assertEquals(ByteBuffer.wrap(pattern(32)), buffer);
        inBackground(pair.server.domain.deregisterMemoryRegion(region)::executeOrThrow).get();
        region.close();
      }
    }
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void aReceiveThatTimedOutHoldsItsArenaUntilItEnds(Device device) throws Exception {
    for (String kind : KINDS) {
      try (Workers pair = new Workers(device)) {
        try (Arena arena = Arena.of(kind)) {
          ByteBuffer buffer = arena.holding(new byte[LONG]);
          Request receive = pair.server.newRequest().setMemory(buffer).receive(pair.server, 1);
          assertFalse(receive.await(Duration.ofMillis(1)));
          assertFalse(arena.tryClose());
          assertTrue(receive.cancel());

          // This time it has several buffers, and the progress thread ends it.
          receive.setMemory(
              ByteBuffer.allocateDirect(0), buffer.slice(0, 8), buffer.slice(8, LONG - 8));
          receive.receive(pair.server, 1);
          assertFalse(arena.tryClose());
          pair.toServer.send(1, pattern(LONG));
          eventually(receive::isDone);
          assertEquals(ByteBuffer.wrap(pattern(LONG)), buffer);
        }
      }
    }
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void whatIsRefusedClosedOrCollectedLetsGo(Device device) throws Exception {
    Arena arena = Arena.of("Shared");
    ByteBuffer buffer = arena.holding(new byte[64]);
    try (Workers pair = new Workers(device)) {
      ProtectionDomain domain = pair.client.getProtectionDomain();
      assertInvalid("unknown", domain.registerMemoryRegion(buffer, 1 << 29)::execute);
      Request request = pair.request().setMemory(buffer);
      RemoteRegion tooSmall = RemoteRegion.of(pair.server.allocate(8));
      assertThrows(
          IllegalArgumentException.class, () -> request.setRemote(tooSmall).put(pair.toServer));
      request.receive(pair.toServer, 1);
    }
    device.context().allocProtectionDomain().registerMemoryRegion(buffer, LOCAL).executeOrThrow();
    Source forgotten = Worker.open(Workers.options(device));
    ((Worker) forgotten).newRequest().setMemory(buffer).receive(forgotten, 1);
    assertFalse(arena.tryClose());
    Reference.reachabilityFence(forgotten);
    forgotten = null;
    eventually(
        () -> {
          System.gc();
          return arena.tryClose();
        });
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void aBufferThatIsFreedOrAnotherThreadsIsRefusedAtTheCall(Device device) throws Exception {
    try (Workers pair = new Workers(device);
        Endpoints endpoints = new Endpoints(device)) {
      Arena arena = Arena.of("Confined");
      ByteBuffer buffer = arena.holding(new byte[1 << 20]).limit(100);
      Request send = pair.request().setMemory(buffer).send(pair.toServer, 1).await();
      RegisterMemoryRegionMethod prepared =
          endpoints.connect(PATIENCE).get(0).registerMemory(buffer);
      List<Executable> uses =
          List.of(
              () -> send.send(pair.toServer, 1),
              () -> pair.request().setMemory(buffer.asReadOnlyBuffer()).send(pair.toServer, 1),
              () -> pair.client.getProtectionDomain().registerMemoryRegion(buffer, LOCAL),
              prepared::execute);
      for (Executable use : uses) {
        inBackground(Executors.callable(() -> assertUnusable("thread", use))).get();
      }
      arena.close();
      uses.forEach(use -> assertUnusable("closed", use));
      assertTrue(send.isDone());
    }
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void anArenaThatClosesUnderAStreamsReadFailsItAndCostsNoByte(Device device) throws Exception {
    try (Streams streams = new Streams(device)) {
      Arena arena = Arena.of("Shared");
      ByteBuffer buffer = arena.holding(pattern(100));
      streams.client.write(buffer);
      assertArrayEquals(pattern(100), Streams.read(streams.server, 100));

      Future<Integer> read = inBackground(() -> streams.server.read(buffer.clear()));
      Thread.sleep(MOMENT);
      eventually(arena::tryClose);
      streams.client.write(ByteBuffer.wrap(pattern(3)));
      assertMentions("closed", assertThrows(ExecutionException.class, read::get).getCause());
      assertUnusable("closed", () -> streams.client.write(buffer));
      assertArrayEquals(pattern(3), Streams.read(streams.server, 3));
    }
  }

  /** Offers a segment's buffer, through the incubator of Java 17 or the API that followed. */
  static final class Segmented {
    private Segmented() {}

    public static void main(String[] arguments) throws Exception {
      ByteBuffer buffer;
      if (Runtime.version().feature() == 17) {
        Class<?> scopes = Class.forName("jdk.incubator.foreign.ResourceScope");
        Class<?> segments = Class.forName("jdk.incubator.foreign.MemorySegment");
        Object scope = scopes.getMethod("newSharedScope").invoke(null);
        Object segment =
            segments.getMethod("allocateNative", long.class, scopes).invoke(null, 8L, scope);
        buffer = (ByteBuffer) segments.getMethod("asByteBuffer").invoke(segment);
      } else {
        buffer = Arena.of("Shared").holding(new byte[8]);
      }
      try (ProtectionDomain domain = Device.shm0().context().allocProtectionDomain()) {
        domain.registerMemoryRegion(buffer, LOCAL).executeOrThrow();
        System.out.println("outcome: held");
      } catch (IllegalArgumentException refusal) {
        System.out.println("outcome: " + refusal.getMessage());
      }
    }
  }

  @Test
  @Tag("host")
  void aSegmentThatTheJdkCannotHoldIsRefused() throws Exception {
    boolean isOld = Runtime.version().feature() == 17;
    String module = isOld ? "jdk.incubator.foreign" : "java.base";
    try (Child child = Child.jvm("--add-modules=" + module, Segmented.class)) {
      assertMentions(
          isOld ? "no way to keep from being freed" : "held", child.awaitLine("outcome"));
    }
  }
}
