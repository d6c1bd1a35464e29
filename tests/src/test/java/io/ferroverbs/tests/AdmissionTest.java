package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind.DENIED;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.SOON;
import static io.ferroverbs.tests.Workers.options;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import io.ferroverbs.transfer.Admission;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicReference;
import org.junit.jupiter.api.Tag;

class AdmissionTest {
  private static final byte[] SECRET = pattern(32);

  private static void assertDenied(String words, WorkerOptions options, InetSocketAddress server)
      throws IOException {
    try (Worker client = Worker.open(options)) {
      assertFails(DENIED, words, () -> client.connect(server));
    }
  }

  @OnEveryDevice
  void onlyAClientWithTheSecretIsServed(Device device) throws Exception {
    try (Worker server = Worker.open(options(device).setSecret(SECRET).setProgressThread(true));
        Worker client = Worker.open(options(device).setSecret(SECRET))) {
      InetSocketAddress address = server.listen(device.port(0));
      assertDenied("needs a secret", options(device), address);
      assertDenied("another secret", options(device).setSecret(pattern(31)), address);
      client.connect(address).send(1, new byte[0]);
      assertEquals(List.of(server.receive(1).getPeer()), server.getPeers());
      assertEquals(2, server.getCounters().getRefusedClients());
    }
    assertInvalid("empty", () -> Worker.open(options(device).setSecret(new byte[0])));
    assertInvalid(
        "introduction is 33", () -> Worker.open(options(device).setIntroduction(new byte[33])));
  }

  @OnEveryDevice
  void theHookJudgesEachClientAndMayUseTheWorker(Device device) throws Exception {
    AtomicReference<Worker> own = new AtomicReference<>();
    List<InetSocketAddress> seen = new CopyOnWriteArrayList<>();
    Admission hook =
        (address, introduction) -> {
          seen.add(address);
          try {
            return switch (introduction[0]) {
              case 1 -> Optional.empty();
              case 2 -> Optional.of("gr\u00fc\u00dfe to " + own.get().getPeers().size());
              default -> null;
            };
          } catch (IOException failure) {
            throw new UncheckedIOException(failure);
          }
        };
    try (Logged logged = new Logged("hook has thrown");
        Worker server = Worker.open(options(device).setAdmission(hook).setProgressThread(true));
        Worker client = Worker.open(options(device).setIntroduction(new byte[] {1, 0}))) {
      own.set(server);
      InetSocketAddress address = server.listen(device.port(0));
      client.connect(address);
      Peer admitted = server.accept();
      assertArrayEquals(new byte[] {1, 0}, admitted.getIntroduction());
      assertEquals(List.of(admitted.getAddress()), seen);
      assertDenied(
          "gr\u00fc\u00dfe to 1", options(device).setIntroduction(new byte[] {2}), address);
      assertDenied("hook has failed", options(device).setIntroduction(new byte[] {3}), address);
      assertDenied("hook has failed", options(device), address);
      assertEquals(2, logged.records.size());
    }
  }

  private interface Drive {
    Object once(Worker worker) throws IOException;
  }

  private interface Runner {
    Future<?> start(Callable<?> work);
  }

  private static void assertRunsTheHook(Device device, Runner runner, Drive drive)
      throws Exception {
    try (Worker server =
            Worker.open(options(device).setAdmission((from, name) -> Optional.empty()));
        Worker client = Worker.open(options(device))) {
      InetSocketAddress address = server.listen(device.port(0));
      Future<?> serving =
          runner.start(
              () -> {
                while (server.getCounters().getConnectedPeers() == 0) {
                  drive.once(server);
                }
                return null;
              });
      client.connect(address).send(1, new byte[0]);
      serving.get();
      assertNotNull(server.accept(SOON));
    }
  }

  @OnEveryDevice
  void whateverDrivesTheWorkerRunsTheHook(Device device) throws Exception {
    for (Drive drive :
        List.<Drive>of(
            Worker::progress,
            it -> it.probe(new Notice[1]),
            it -> it.peek(1, SOON),
            it -> it.nextEvent(Duration.ZERO),
            it -> it.awaitProgress(SOON))) {
      assertRunsTheHook(device, work -> inBackground(work), drive);
    }
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void aVirtualThreadThatWaitsHasTheHookRun(Device device) throws Exception {
    ExecutorService threads = Fixtures.virtualThreads();
    assertRunsTheHook(device, threads::submit, Worker::nextEvent);
    threads.shutdown();
  }
}
