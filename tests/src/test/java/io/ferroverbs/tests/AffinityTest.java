package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import io.ferroverbs.Affinity;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.BitSet;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

@Tag("host")
class AffinityTest {
  /** Pins itself before anything has started the library's thread. */
  static final class Pinned {
    private Pinned() {}

    private static String processorsOf(Path thread) throws IOException {
      return Files.readString(thread.resolve("status"))
          .replaceAll("(?s).*Cpus_allowed_list:|\n.*", "");
    }

    public static void main(String[] arguments) throws Exception {
      BitSet first = new BitSet();
      first.set(Affinity.get().nextSetBit(0));
      Affinity.set(first);
      assertEquals(first, Affinity.get());
      try (Pair pair = new Pair(Device.shm0())) {
        pair.exchange();
        eventually(Pinned::hasUnpinnedThread);
      }
    }

    private static boolean hasUnpinnedThread() throws IOException {
      List<Path> threads;
      try (Stream<Path> listed = Files.list(Path.of("/proc/self/task"))) {
        threads = listed.toList();
      }
      for (Path thread : threads) {
        if (Files.readString(thread.resolve("comm")).equals("ferroverbs\n")) {
          return processorsOf(thread).equals(processorsOf(Path.of("/proc/self")));
        }
      }
      return false;
    }
  }

  @Test
  void theLibrarysThreadDoesNotShareAPinnedThreadsProcessor() throws Exception {
    try (Child pinned = Child.jvm(Pinned.class)) {
      pinned.finish(0);
    }
  }

  @Test
  void aSetOfAbsentProcessorsIsRefused() throws Exception {
    BitSet before = Affinity.get();
    BitSet absent = new BitSet();
    absent.set(100_000);
    assertInvalid("none of those processors", () -> Affinity.set(absent));
    assertEquals(before, Affinity.get());
  }

  @Tag("new-jdk")
  @Test
  void aVirtualThreadCannotPinItsCarrier() throws Exception {
    BitSet all = Affinity.get();
    ExecutorService threads = Fixtures.virtualThreads();
    threads.submit(() -> assertThrows(IllegalStateException.class, () -> Affinity.set(all))).get();
    threads.shutdown();
  }
}
