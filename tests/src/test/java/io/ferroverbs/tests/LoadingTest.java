package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("host")
class LoadingTest {
  @TempDir Path folder;

  /** Prints the device that a new id gets, or why there is none. */
  static final class Probe {
    private Probe() {}

    public static void main(String[] arguments) {
      try {
        System.out.print(
            ConnectionId.create(EventChannel.createEventChannel(), PortSpace.RDMA_PS_TCP)
                .getVerbsContext());
      } catch (IOException failure) {
        System.out.print(failure.getMessage());
      }
    }
  }

  private static String probe(String variable, String option) throws Exception {
    try (Child child =
        new Child(Map.of("FERROVERBS_DEVICE", variable), Child.java(option, Probe.class))) {
      return child.finish(0);
    }
  }

  @Test
  void theLibraryLoadsFromTheJarAndLeavesNoFile() throws Exception {
    assertMentions(".jar", VerbsContext.class.getProtectionDomain().getCodeSource().getLocation());
    assertEquals("null", probe("", "-Djava.io.tmpdir=" + folder));
    assertArrayEquals(new String[0], folder.toFile().list());
  }

  @Test
  void anUnusableFolderIsNamedWithTheRemedy() throws Exception {
    String message = probe("", "-Dferroverbs.tmpdir=" + folder.resolve("absent"));
    assertMentions("absent", message);
    assertMentions("-Dferroverbs.tmpdir", message);
  }

  @Test
  void aPropertyOverridesTheEnvironment() throws Exception {
    assertEquals("shm0", probe(" SHM0 ", "-Dferroverbs.device="));
    assertEquals("shm0", probe("mlx9_9", "-Dferroverbs.device=shm0"));
    assertMentions("mlx9_9", probe("mlx9_9", "-Dferroverbs.device= "));
  }
}
