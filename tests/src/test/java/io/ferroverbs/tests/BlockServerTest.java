package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.SOON;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.ferroverbs.examples.BlockClient;
import io.ferroverbs.examples.BlockServer;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.Future;

/** The example's server, among clients that misbehave. It takes its device from the settings. */
class BlockServerTest {
  private static final byte[] SECRET = pattern(16);
  private static final byte[] VALUE = pattern(40_000);
  private static final long GET = 2;
  private static final long LEASE = 3;

  @OnEveryDevice
  void badClientsLeaveAHealthyOneServedAndAStopWaitsForALease(Device device) throws Exception {
    try (Child child =
        Child.jvm(
            "-Dferroverbs.device=" + device, BlockServerTest.class, device.ip().getHostAddress())) {
      assertMentions("all is well", child.finish(0));
    }
  }

  public static void main(String[] arguments) throws Exception {
    WorkerOptions options =
        new WorkerOptions().setSecret(SECRET).setIntroduction("t".getBytes(UTF_8));
    BlockServer server =
        new BlockServer(new InetSocketAddress(arguments[0], 0), SECRET, Set.of("t", "u"), 2);
    InetSocketAddress address = server.getAddress();
    Future<?> running = start(server);
    try (BlockClient healthy = new BlockClient(address, SECRET, "t", SOON);
        Worker others = Worker.open(options.setProgressThread(true))) {
      healthy.set(1, VALUE);
      misbehave(others, address);
      eventually(() -> server.getCounters().getLostPeers() == 5);
      // The store is then full, so the last set needs the slot that they had held.
      healthy.set(2, pattern(9));
      healthy.set(1, VALUE);
      assertArrayEquals(VALUE, healthy.get(1));

      try (BlockClient neighbour = new BlockClient(address, SECRET, "u", SOON)) {
        assertNull(neighbour.get(1));
      }

      Peer reader = others.connect(address);
      RemoteRegion leased = lease(reader);
      server.stop();
      assertMentions("stopping", assertThrows(IOException.class, () -> healthy.get(1)));
      assertFalse(running.isDone());
      byte[] got = new byte[VALUE.length];
      others.newRequest().setMemory(got).setRemote(leased).setRemoteId(7).get(reader).await();
      assertArrayEquals(VALUE, got);
      running.get();
      server.close();

      try (BlockServer next = new BlockServer(address, SECRET, Set.of("t"), 2)) {
        Future<?> again = start(next);
        healthy.set(2, VALUE);
        assertEquals(VALUE[5], healthy.read(2, 5, 1)[0]);
        next.stop();
        again.get();
      }
    }
    System.out.println("all is well");
  }

  private static Future<?> start(BlockServer server) {
    return inBackground(
        () -> {
          server.run();
          return null;
        });
  }

  private static ByteBuffer header(long key, int more) {
    return ByteBuffer.allocate(16 + more).putLong(7).putLong(key);
  }

  private static RemoteRegion lease(Peer server) throws IOException {
    server.send(LEASE, header(1, 0).array());
    return RemoteRegion.fromBytes(Arrays.copyOfRange(server.receive(7).getBytes(), 4, 28));
  }

  private static void misbehave(Worker others, InetSocketAddress address) throws Exception {
    for (byte[] garbage : new byte[][] {new byte[3], new byte[1 << 20], header(1, 24).array()}) {
      Peer garbler = others.connect(address);
      others.newRequest().setMemory(garbage).send(garbler, GET);
      eventually(() -> !garbler.isConnected());
      garbler.abort();
    }
    Peer crashing = others.connect(address);
    lease(crashing);
    crashing.abort();

    // It never probes, so the server's puts pile up behind their ids.
    Peer slow = others.connect(address);
    byte[] get = header(9, 24).put(RemoteRegion.of(others.allocate(8)).toBytes()).array();
    for (int call = 0; call < 600; call++) {
      others.newRequest().setMemory(get).send(slow, GET);
    }
    eventually(() -> !slow.isConnected());
    slow.abort();
  }
}
