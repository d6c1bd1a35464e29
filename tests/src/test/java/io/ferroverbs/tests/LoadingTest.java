package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.cm.PortSpace;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.Ferroverbs;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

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

  /** Asks as a program with a fallback would, and then uses the library all the same. */
  static final class Asker {
    private Asker() {}

    public static void main(String[] arguments) {
      System.out.println(Ferroverbs.isAvailable() + " " + Ferroverbs.isAvailable());
      try {
        Worker.open(new WorkerOptions().setDevice("shm0")).close();
      } catch (IOException failure) {
        System.out.println(failure.getMessage());
      }
    }
  }

  /** Listens, or sends to a port. Only the JDK's types cross between class loaders. */
  public static final class Party implements Callable<String> {
    private final Worker worker = Worker.open(new WorkerOptions().setDevice("shm0"));
    private final CompletableFuture<InetSocketAddress> address;
    private final boolean listens;

    public Party(CompletableFuture<InetSocketAddress> address, boolean listens) throws IOException {
      this.address = address;
      this.listens = listens;
    }

    @Override
    public String call() throws Exception {
      try (worker) {
        if (listens) {
          address.complete(worker.listen(new InetSocketAddress("127.0.0.1", 0)));
          return new String(worker.receive(Worker.ANY_TAG).getBytes(), UTF_8);
        }
        worker.connect(address.get()).send(1, "across loaders".getBytes(UTF_8));
        // Failures are built by name, and must be this loader's.
        return kindOfAFailure();
      }
    }

    private static String kindOfAFailure() throws IOException {
      try {
        return VerbsContext.open("mlx9_9").toString();
      } catch (VerbsException own) {
        return own.getKind().name();
      }
    }
  }

  private static URLClassLoader newLoader() {
    URL[] path =
        Stream.of(Worker.class, Party.class)
            .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
            .toArray(URL[]::new);
    return new URLClassLoader(path, ClassLoader.getPlatformClassLoader());
  }

  private static Callable<?> party(ClassLoader loader, Object... arguments) throws Exception {
    Class<?> type = loader.loadClass(Party.class.getName());
    assertSame(loader, loader.loadClass(Worker.class.getName()).getClassLoader());
    return (Callable<?>) type.getConstructors()[0].newInstance(arguments);
  }

  private static String ask(String option) throws Exception {
    try (Child child = Child.jvm(option, Asker.class)) {
      return child.finish(0);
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
  void manyJvmsStartAtOnceInOneFolderAndPrintNoWarning() throws Exception {
    List<Future<String>> answers = new ArrayList<>();
    for (int count = 0; count < 12; count++) {
      answers.add(inBackground(() -> ask("-Dferroverbs.tmpdir= " + folder)));
    }
    for (Future<String> answer : answers) {
      assertEquals("true true\n", answer.get());
    }
    assertArrayEquals(new String[0], folder.toFile().list());
  }

  @Test
  void twoClassLoadersInOneJvmTalkToEachOther() throws Exception {
    CompletableFuture<InetSocketAddress> address = new CompletableFuture<>();
    try (URLClassLoader first = newLoader();
        URLClassLoader second = newLoader()) {
      Future<?> received = inBackground(party(first, address, true));
      assertEquals("NO_DEVICE", party(second, address, false).call());
      assertEquals("across loaders", received.get());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "-Dferroverbs.tmpdir=/proc/absent, cannot be unpacked in /proc/absent, -Dferroverbs.tmpdir",
    "-Djava.io.tmpdir=/dev/null, cannot be unpacked in /dev/null, -Dferroverbs.tmpdir",
    "-Dos.arch=riscv64, no native library for linux-riscv64, x86-64 or aarch64",
    "-Dos.name=Windows 11, no native library for windows 11, Run on Linux"
  })
  void whatPreventsLoadingIsAnAnswerAndOneMessage(String option, String cause, String remedy)
      throws Exception {
    String printed = ask(option);
    assertMentions("false false\nload native library: ", printed);
    assertMentions(cause, printed);
    assertMentions(remedy, printed);
    assertEquals(1, printed.lines().filter(line -> line.contains("native library")).count());
  }

  @Test
  void aFolderMountedNoexecIsNamedAndLeftEmpty() throws Exception {
    String script = "mount -t tmpfs -o noexec none \"$0\" && \"$@\" && ls -A \"$0\"";
    List<String> command =
        new ArrayList<>(List.of("unshare", "-rm", "sh", "-c", script, folder.toString()));
    command.addAll(Child.java("-Dferroverbs.tmpdir=" + folder, Asker.class));
    try (Child child = new Child(Map.of(), command)) {
      List<String> lines = child.finish(0).lines().toList();
      assertEquals(2, lines.size(), lines::toString);
      assertMentions("its copy in " + folder + " does not load", lines.get(1));
      assertMentions("not mounted noexec in -Dferroverbs.tmpdir", lines.get(1));
    }
  }

  @Test
  void aPropertyOverridesTheEnvironment() throws Exception {
    assertEquals("shm0", probe(" SHM0 ", "-Dferroverbs.device="));
    assertEquals("shm0", probe("mlx9_9", "-Dferroverbs.device=shm0"));
    assertMentions("mlx9_9", probe("mlx9_9", "-Dferroverbs.device= "));
  }
}
