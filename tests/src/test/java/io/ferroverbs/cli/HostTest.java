package io.ferroverbs.cli;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The doctor's view of a mock system with one adapter, which each test breaks in one way. */
class HostTest {
  private static final List<String> LISTED = List.of("mlx5_0", "shm0", "tcp0");

  @TempDir Path root;

  @BeforeEach
  void makeAHealthySystem() throws IOException {
    write("sys/class/infiniband/mlx5_0", "");
    write("sys/class/infiniband_verbs/abi_version", "6\n");
    write("sys/class/infiniband_verbs/uverbs3/ibdev", "mlx5_0\n");
    write("dev/infiniband/uverbs3", "");
    write("dev/infiniband/rdma_cm", "");
    write("proc/self/maps", "0-1 r--p /lib/libibverbs.so.1.14\n1-2 r--p /lib/librdmacm.so.1.3\n");
    write("proc/self/limits", "Max locked memory   unlimited   unlimited   bytes\n");
    write("proc/self/status", "CapEff:\t0000000000000000\n");
    assertEquals(List.of(), faults(LISTED));
  }

  private void write(String file, String text) throws IOException {
    Files.createDirectories(root.resolve(file).getParent());
    Files.writeString(root.resolve(file), text);
  }

  private List<Finding> faults(List<String> listed) throws IOException {
    return new Host(root)
        .examine(listed).stream().filter(it -> it.level() != Finding.Level.OK).toList();
  }

  private void assertOnly(Finding.Level level, String remedy, List<String> listed)
      throws IOException {
    List<Finding> faults = faults(listed);
    assertEquals(List.of(level), faults.stream().map(Finding::level).toList(), faults::toString);
    assertTrue(faults.get(0).remedy().contains(remedy), faults::toString);
  }

  @ParameterizedTest
  @CsvSource({
    "dev/infiniband/uverbs3, PROBLEM, --device /dev/infiniband",
    "dev/infiniband/rdma_cm, PROBLEM, modprobe rdma_ucm",
    "sys/class/infiniband_verbs/uverbs3/ibdev, PROBLEM, modprobe ib_uverbs",
    "sys/class/infiniband/mlx5_0, WARNING, FERROVERBS_DEVICE=tcp0"
  })
  void aMissingFileHasItsRemedy(String file, Finding.Level level, String remedy)
      throws IOException {
    Files.delete(root.resolve(file));
    assertOnly(level, remedy, LISTED);
  }

  @Test
  void aMissingLibraryIsNotTakenForAMissingProvider() throws IOException {
    assertOnly(Finding.Level.PROBLEM, "ibverbs-providers", List.of("shm0"));
    write("proc/self/maps", "1-2 r--p /lib/librdmacm.so.1.3\n");
    assertOnly(Finding.Level.PROBLEM, "libibverbs1", List.of("shm0"));
  }

  @Test
  void aLowLimitOnLockedMemoryMattersWithoutTheCapability() throws IOException {
    write("proc/self/limits", "Max locked memory   8388608   8388608   bytes\n");
    assertOnly(Finding.Level.WARNING, "ulimit -l", LISTED);
    write("proc/self/limits", "Max locked memory   65536   65536   bytes\n");
    assertOnly(Finding.Level.PROBLEM, "ulimit -l", LISTED);
    write("proc/self/status", "CapEff:\t0000000000004000\n");
    assertEquals(List.of(), faults(LISTED));
  }
}
