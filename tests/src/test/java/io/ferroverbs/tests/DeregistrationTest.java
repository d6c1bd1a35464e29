package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_DISCONNECTED;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.whole;
import static io.ferroverbs.tests.Workers.LONG;
import static io.ferroverbs.tests.Workers.SOON;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.transfer.Claim;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Random;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;

/** Once a region's close has returned, its memory is the program's alone. */
class DeregistrationTest {
  private static final int LENGTH = 4 << 20;

  /** Connects again and again, and writes the region that it is shown until that fails. */
  static final class Writer {
    private Writer() {}

    public static void main(String[] arguments) throws Exception {
      Device device = Device.of(arguments[0], arguments[1]);
      InetSocketAddress server = device.port(Integer.parseInt(arguments[2]));
      ByteBuffer ones = ByteBuffer.allocateDirect(LENGTH);
      while (ones.hasRemaining()) {
        ones.putLong(-1);
      }
      for (int round = Integer.parseInt(arguments[3]); round > 0; round--) {
        try (End end = new End(device.resolve(EventChannel.createEventChannel(), null, server));
            MemoryRegion source = register(end.domain, ones)) {
          end.id.connect(new ConnectionParameter());
          ByteBuffer shown =
              ByteBuffer.wrap(expect(end.events, RDMA_CM_EVENT_ESTABLISHED).getPrivateData());
          PostSendMethod write = end.prepare(remote(IBV_WR_RDMA_WRITE, source, whole(source)));
          write.setRemoteAddress(0, shown.getLong()).setRemoteKey(0, shown.getInt());
          do {
            write.executeOrThrow();
          } while (end.outcome().getStatus() == WorkCompletion.Status.IBV_WC_SUCCESS);
        }
      }
    }
  }

  private static MemoryRegion register(ProtectionDomain domain, ByteBuffer buffer)
      throws IOException {
    return domain.registerMemoryRegion(buffer, OPEN).executeOrThrow().getMemoryRegion();
  }

  @OnEveryDevice
  @Tag("host")
  void aPeerChangesNothingAfterwardsEvenIfItWasStoppedInMidCopy(Device device, @TempDir Path folder)
      throws Exception {
    int rounds = Soak.count(12, 300);
    Path file = Files.write(folder.resolve("mapped"), new byte[LENGTH]);
    ByteBuffer own = ByteBuffer.allocateDirect(LENGTH);
    Random dice = Soak.dice(0);
    try (Logged refusals = new Logged("no region .* has that key");
        EventChannel events = EventChannel.createEventChannel();
        ConnectionId listener = device.listen(events);
        FileChannel channel =
            FileChannel.open(file, StandardOpenOption.READ, StandardOpenOption.WRITE);
        Child writer =
            Child.jvm(
                Writer.class,
                device,
                device.ip().getHostAddress(),
                listener.getSourcePort(),
                rounds)) {
      ByteBuffer mapped = channel.map(FileChannel.MapMode.READ_WRITE, 0, LENGTH);
      for (int round = 0; round < rounds; round++) {
        End end = new End(expect(events, RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId());
        MemoryRegion region =
            switch (round % 3) {
              case 0 -> end.domain.mapMemoryRegion(file, 0, LENGTH, OPEN);
              case 1 -> register(end.domain, own);
              default -> end.domain.allocateMemoryRegion(LENGTH, OPEN);
            };
        ByteBuffer memory = round % 3 == 0 ? mapped : region.getBuffer();
        ConnectionParameter showing = new ConnectionParameter();
        showing.setPrivateData(
            ByteBuffer.allocate(12)
                .putLong(region.getAddress())
                .putInt(region.getRemoteKey())
                .array());
        end.id.accept(showing);
        expect(events, RDMA_CM_EVENT_ESTABLISHED);
        eventually(() -> memory.get(LENGTH - 1) != 0);
        Thread.sleep(dice.nextInt(5));

        boolean stops = round % 4 > 0;
        if (stops) {
          writer.stop();
        }
        region.close();
        memory.put(0, new byte[LENGTH]);
        if (stops) {
          writer.resume();
        }
        // The writer ends the connection only once a write has failed.
        expect(events, RDMA_CM_EVENT_DISCONNECTED);
        assertEquals(-1, memory.mismatch(ByteBuffer.allocate(LENGTH)), "round " + round);
        end.id.close();
      }
      writer.finish(0);
      assertTrue(refusals.count("Write") > 0 || !device.has(DeviceAttribute.Capability.EMBEDDED));
    }
    Soak.report(
        device + ": " + rounds + " regions closed under a writer, stopped in three of four");
  }

  @OnEveryDevice
  void aWaitingRequestIsCancelledAndThePeerIsShutOut(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      ByteBuffer memory = ByteBuffer.allocateDirect(64);
      MemoryRegion region = register(pair.server.getProtectionDomain(), memory);
      RemoteRegion shown = RemoteRegion.of(region);
      Request receive = pair.server.newRequest().setMemory(region).receive(pair.toClient, 1);
      region.close();
      assertFails(VerbsException.Kind.CANCELLED, "cancelled", receive::await);
      assertFails(VerbsException.Kind.CLOSED, "region", () -> receive.receive(pair.toClient, 1));

      pair.toServer.send(1, pattern(64));
      assertArrayEquals(pattern(64), pair.server.receive(1).getBytes());
      pair.request().setMemory(pattern(64)).setRemote(shown).put(pair.toServer);
      assertFails(VerbsException.Kind.CONNECTION, "has ended", () -> pair.toServer.probe(SOON));
      assertEquals(-1, memory.mismatch(ByteBuffer.allocate(64)));
      // When an adapter's connection breaks, a message that had no answer counts as doubtful.
      if (device.is("rxe") || device.is("siw")) {
        assertFails(VerbsException.Kind.CONNECTION, "1 message", pair.toServer::close);
      }
    }
  }

  @OnEveryDevice
  void aRequestThatHasBegunEndsItsConnection(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      MemoryRegion source = Workers.filled(pair.client, pattern(LONG));
      Request send = pair.request().setMemory(source).send(pair.toServer, 1);
      Claim offered = pair.server.claim(1, SOON);
      source.close();
      assertFails(VerbsException.Kind.CONNECTION, "a region was closed", send::await);
      assertFails(VerbsException.Kind.CONNECTION, "has ended", offered::receive);
    }
  }
}
