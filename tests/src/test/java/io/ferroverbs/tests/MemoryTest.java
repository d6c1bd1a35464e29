package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_ON_DEMAND;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.holding;
import static io.ferroverbs.tests.Fixtures.part;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.RegisterMemoryRegionMethod;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.nio.ByteBuffer;
import java.nio.ReadOnlyBufferException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class MemoryTest {
  @TempDir Path folder;

  @OnEveryDevice
  void aRegionSpansTheWholeBufferAndKnowsItsSlices(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(16).position(8);
      RegisterMemoryRegionMethod register =
          pair.server.domain.registerMemoryRegion(buffer, LOCAL).execute().free().free();
      MemoryRegion region = register.getMemoryRegion();
      assertEquals(
          List.of(16, LOCAL, device.context()),
          List.of(region.getLength(), region.getAccess(), region.getContext()));
      assertEquals(region.getAddress() + 8, region.getAddress(buffer.slice()));
      assertInvalid("not within", () -> region.getAddress(ByteBuffer.allocateDirect(4)));

      pair.server.post(receiveInto(part(region, 8, 8)));
      pair.client.run(sendOf(whole(pair.client.filled(pattern(8), LOCAL))));
      pair.server.success();
      assertEquals(ByteBuffer.wrap(pattern(8)), buffer);
    }
  }

  @OnEveryDevice
  void aRegionKeepsItsBufferUntilItIsDeregistered(Device device) throws Exception {
    try (ProtectionDomain domain = device.context().allocProtectionDomain()) {
      ByteBuffer buffer = ByteBuffer.allocateDirect(64);
      Reference<ByteBuffer> watched = new WeakReference<>(buffer);
      Reference<MemoryRegion> region =
          new WeakReference<>(
              domain.registerMemoryRegion(buffer, LOCAL).execute().getMemoryRegion());
      buffer = null;
      collectGarbage();
      assertNotNull(watched.get());
      MemoryRegion kept = region.get();
      assertTrue(domain.deregisterMemoryRegion(kept).execute().execute().isSuccess());
      collectGarbage();
      assertNull(watched.get());
      assertTrue(kept.isClosed());
    }
  }

  @OnEveryDevice
  void aConnectionThatTheProgramForgotStillServesItsPeer(Device device) throws Exception {
    Pair pair = new Pair(device);
    try (End client = pair.client) {
      MemoryRegion copy = client.blank(64, LOCAL);
      SendWorkRequest read =
          remote(IBV_WR_RDMA_READ, pair.server.filled(pattern(64), OPEN), whole(copy));
      pair = null;
      collectGarbage();
      client.run(read);
      assertArrayEquals(pattern(64), contents(copy));
    }
  }

  @OnEveryDevice
  void aWindowOnAllocatedMemoryStaysSafeAfterTheClose(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion region = pair.server.domain.allocateMemoryRegion(1 << 20, OPEN);
      ByteBuffer slice = region.getBuffer(0, 8192).slice(0, 16);
      pair.place(remote(IBV_WR_RDMA_WRITE, region, whole(pair.client.filled(pattern(16), LOCAL))));
      assertEquals(ByteBuffer.wrap(pattern(16)), slice);
      assertInvalid("not within", () -> region.getBuffer(1, 1 << 20));
      assertInvalid("not within", () -> region.getBuffer(Long.MAX_VALUE, 1));

      region.close();
      collectGarbage();
      assertEquals(0, slice.getLong(0));
      assertEquals(5, slice.putLong(8, 5).getLong(8));
      assertFails(VerbsException.Kind.CLOSED, "memory region", region::getBuffer);
    }
  }

  @Test
  @Tag("host")
  void aTransferCrossesFourGibibytesOnShm0() throws Exception {
    try (Pair pair = new Pair(Device.shm0());
        MemoryRegion huge = pair.server.domain.allocateMemoryRegion(5L << 30, OPEN)) {
      long offset = (4L << 30) - 100;
      SendWorkRequest write =
          remote(IBV_WR_RDMA_WRITE, huge, whole(pair.client.filled(pattern(200), LOCAL)));
      write.getRdma().setRemoteAddress(huge.getAddress() + offset);
      pair.place(write);
      assertEquals(ByteBuffer.wrap(pattern(200)), huge.getBuffer(offset, 200));
      assertEquals(5L << 30, huge.getLongLength());
      assertMentions(
          "getLongLength", assertThrows(IllegalStateException.class, huge::getLength).getMessage());
    }
  }

  @OnEveryDevice
  void anyRangeOfAFileIsMappedAndReleasedOnClose(Device device) throws Exception {
    // An adapter can pin a file's pages for writing only if they need no write-back.
    Path file = Files.createTempFile(Path.of("/dev/shm"), "ferroverbs é ", ".bin");
    try (Pair pair = new Pair(device)) {
      byte[] bytes = pattern(20_000);
      Files.write(file, bytes);
      MemoryRegion copy = pair.client.blank(9000, LOCAL);
      try (MemoryRegion mapped =
          pair.server.domain.mapMemoryRegion(file, 5001, 9000, IBV_ACCESS_REMOTE_READ)) {
        pair.client.run(remote(IBV_WR_RDMA_READ, mapped, whole(copy)));
        assertEquals(ByteBuffer.wrap(bytes, 5001, 9000), copy.getBuffer());
        assertThrows(ReadOnlyBufferException.class, () -> mapped.getBuffer().put((byte) 1));
      }
      try (MemoryRegion mapped = pair.server.domain.mapMemoryRegion(file, 7, 9000, OPEN)) {
        pair.place(remote(IBV_WR_RDMA_WRITE, mapped, whole(copy)));
        assertMentions(file.toString(), Files.readString(Path.of("/proc/self/maps")));
      }
      assertEquals(
          ByteBuffer.wrap(bytes, 5001, 9000), ByteBuffer.wrap(Files.readAllBytes(file), 7, 9000));
      assertFalse(Files.readString(Path.of("/proc/self/maps")).contains(file.toString()));
      assertInvalid("20000", () -> pair.server.domain.mapMemoryRegion(file, 19_999, 2, 0));
      assertFails(
          VerbsException.Kind.SYSTEM,
          "absent",
          () -> pair.server.domain.mapMemoryRegion(folder.resolve("absent"), 0, 1, 0));
    } finally {
      Files.delete(file);
    }
  }

  @OnEveryDevice
  void memoryIsRegisteredByItsAddress(Device device) throws Exception {
    try (Pair pair = new Pair(device);
        MemoryRegion owner = pair.server.blank(64, LOCAL);
        MemoryRegion alias =
            pair.server.domain.unsafeRegisterMemoryRegion(owner.getAddress() + 32, 32, OPEN)) {
      pair.place(remote(IBV_WR_RDMA_WRITE, alias, whole(pair.client.filled(pattern(32), LOCAL))));
      assertEquals(ByteBuffer.wrap(pattern(32)), owner.getBuffer(32, 32));
      assertInvalid("does not own", alias::getBuffer);
    }
  }

  @OnEveryDevice
  void onDemandPagingIsRefusedWhereTheDeviceLacksIt(Device device) throws Exception {
    try (ProtectionDomain domain = device.context().allocProtectionDomain()) {
      boolean offered = device.has(DeviceAttribute.Capability.ON_DEMAND_PAGING);
      assertEquals(
          offered,
          !device.context().queryDevice().getPagingOperations(QueuePair.Type.IBV_QPT_RC).isEmpty());
      if (offered) {
        assertEquals(8, holding(domain, pattern(8), LOCAL | IBV_ACCESS_ON_DEMAND).getLength());
      } else {
        device.assertUnsupported(() -> holding(domain, pattern(8), LOCAL | IBV_ACCESS_ON_DEMAND));
      }
    }
  }

  /** Prints why 32 MiB cannot be registered on rxe0, and then registers less. */
  static final class Greedy {
    private Greedy() {}

    public static void main(String[] arguments) throws IOException {
      ProtectionDomain domain = VerbsContext.open("rxe0").allocProtectionDomain();
      System.out.println(
          assertThrows(VerbsException.class, () -> holding(domain, new byte[32 << 20], LOCAL))
              .getMessage());
      holding(domain, new byte[64], LOCAL);
    }
  }

  @Test
  @Tag("kernel")
  void aFailedRegistrationGivesTheSizeTheLimitAndTheRemedy() throws Exception {
    List<String> command =
        new ArrayList<>(
            List.of("prlimit", "--memlock=1048576", "setpriv", "--bounding-set", "-ipc_lock"));
    command.addAll(Child.java(Greedy.class));
    try (Child child = new Child(Map.of(), command)) {
      String message = child.finish(0);
      List.of("33554432", "1048576", "ulimit -l").forEach(words -> assertMentions(words, message));
    }
  }
}
