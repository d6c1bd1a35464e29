package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.virtualThreads;
import static io.ferroverbs.tests.Workers.LONG;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.transfer.Layout;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.SendMode;
import io.ferroverbs.transfer.Worker;
import java.io.File;
import java.io.IOException;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.net.InetSocketAddress;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.LinkOption;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.opentest4j.AssertionFailedError;

/** What an application server needs. Each test has a JVM in which nothing else is open. */
@Tag("host")
class RedeployTest {
  /** Uses each layer and closes what it opened. Only the JDK's types cross between loaders. */
  public static final class Application implements Callable<Object> {
    /** Is never closed, and never unreachable before its loader. */
    private static final Layout KEPT = Layout.contiguous(8);

    @Override
    public Object call() throws Exception {
      Device device = Device.all().get(0);
      ByteBuffer survivor;
      try (Pair pair = new Pair(device);
          Endpoints endpoints = new Endpoints(device);
          Workers workers = new Workers(device);
          Streams streams = new Streams(device);
          MemoryRegion region = workers.server.allocate(8)) {
        survivor = region.getBuffer();
        Request get = workers.request().setMemory(new byte[8]).setRemote(RemoteRegion.of(region));
        get.setRemoteLayout(KEPT).get(workers.toServer).toFuture().get();
        List<Endpoints.Recorder> ends = endpoints.connect(PATIENCE);
        ends.get(0).tell(ends.get(1), 7);
        streams.client.write(ByteBuffer.allocate(1));
        Streams.read(streams.server, 1);
        if (Runtime.version().feature() >= 21) {
          virtualThreads().submit(() -> pair.client.channel.getCQEvent(1)).get();
        }
        assertThrows(VerbsException.class, () -> VerbsContext.open("mlx9_9"));
      }
      return survivor;
    }
  }

  private static URLClassLoader newLoader() {
    URL[] path =
        Stream.of(Worker.class, Application.class, Test.class, AssertionFailedError.class)
            .map(type -> type.getProtectionDomain().getCodeSource().getLocation())
            .toArray(URL[]::new);
    return new URLClassLoader(path, ClassLoader.getPlatformClassLoader());
  }

  /** The kernel's names cover the native threads too. */
  private static long ownThreads() throws IOException {
    long count = 0;
    for (File task : new File("/proc/self/task").listFiles()) {
      try {
        count += Files.readString(task.toPath().resolve("comm")).startsWith("ferroverbs") ? 1 : 0;
      } catch (IOException ended) {
        // It does not count any more.
      }
    }
    return count;
  }

  private static void collect(Callable<Boolean> until) throws Exception {
    eventually(
        () -> {
          collectGarbage();
          return until.call();
        });
  }

  /** Deploys an application that bundles the library, again and again. */
  static final class Server {
    private Server() {}

    public static void main(String[] arguments) throws Exception {
      List<ByteBuffer> survivors = new ArrayList<>();
      // The JDK keeps a few descriptors from their first use on.
      Reference<?> first = deploy(survivors);
      collect(() -> first.get() == null);
      collectGarbage();
      int descriptors = Footprint.now().descriptors();
      for (int round = 0; round < 3; round++) {
        Reference<?> loader = deploy(survivors);
        eventually(() -> ownThreads() == 0);
        collect(() -> loader.get() == null);
      }
      collect(() -> Footprint.now().descriptors() <= descriptors);
      survivors.forEach(buffer -> assertEquals(0, buffer.getLong(0)));
    }

    private static Reference<?> deploy(List<ByteBuffer> survivors) throws Exception {
      try (URLClassLoader loader = newLoader()) {
        Object application =
            loader.loadClass(Application.class.getName()).getConstructor().newInstance();
        survivors.add((ByteBuffer) ((Callable<?>) application).call());
        return new WeakReference<>(loader);
      }
    }
  }

  private static void run(Device device, Class<?> main) throws Exception {
    String named = device + "=" + device.ip().getHostAddress();
    try (Child child = new Child(Map.of("FERROVERBS_TEST_DEVICES", named), Child.java(main))) {
      assertEquals("", child.finish(0));
    }
  }

  @OnEveryDevice
  void anApplicationThatClosedEverythingLeavesNoThreadLoaderOrDescriptor(Device device)
      throws Exception {
    run(device, Server.class);
  }

  /** Opens, on its own thread and stack, what outlives it. */
  public static final class Caller extends InheritableThreadLocal<Object>
      implements Callable<Object> {
    @Override
    public Object call() throws Exception {
      set(this);
      return ((Callable<?>) System.getProperties().remove("work")).call();
    }
  }

  /** Has the library on its own class path, where its applications share it. */
  static final class SharingServer {
    private SharingServer() {}

    public static void main(String[] arguments) throws Exception {
      List<AutoCloseable> open = new ArrayList<>();
      Reference<?> loader = deploy(open);
      assertTrue(ownThreads() >= 5);
      collect(() -> loader.get() == null);
      for (AutoCloseable resource : open) {
        resource.close();
      }
      eventually(() -> ownThreads() == 0);
    }

    private static Reference<?> deploy(List<AutoCloseable> open) throws Exception {
      Callable<?> work =
          () -> {
            Device device = Device.all().get(0);
            Endpoints endpoints = new Endpoints(device);
            open.add(endpoints);
            endpoints.server();
            return open.add(Worker.open(Workers.options(device).setProgressThread(true)));
          };
      System.getProperties().put("work", work);
      try (URLClassLoader loader = newLoader()) {
        Object caller = loader.loadClass(Caller.class.getName()).getConstructor().newInstance();
        FutureTask<?> task = new FutureTask<>((Callable<?>) caller);
        Thread thread = new Thread(task);
        thread.setContextClassLoader(loader);
        thread.start();
        task.get();
        return new WeakReference<>(loader);
      }
    }
  }

  @OnEveryDevice
  void noThreadKeepsTheLoaderOfTheCodeThatStartedIt(Device device) throws Exception {
    run(device, SharingServer.class);
  }

  @OnEveryDevice
  void aCollectedWorkerThatWaitsForItsPeerHoldsUpNoOtherRelease(Device device) throws Exception {
    try (Worker deaf = Worker.open(Workers.options(device))) {
      Reference<?> forgotten = forgetAWorkerThatOwes(deaf, device);
      collect(() -> forgotten.get() == null);
      EventChannel channel = EventChannel.createEventChannel();
      Path descriptor = Path.of("/proc/self/fd/" + channel.getFD());
      channel = null;
      collect(() -> !Files.exists(descriptor, LinkOption.NOFOLLOW_LINKS));
      // It has waited for this all along, and would have for longer than the test.
      assertArrayEquals(pattern(LONG), deaf.receive(1).getBytes());
    }
  }

  private static Reference<?> forgetAWorkerThatOwes(Worker server, Device device) throws Exception {
    Worker client = Worker.open(Workers.options(device).setTimeout(Duration.ofHours(1)));
    InetSocketAddress address = server.listen(device.port(0));
    Future<Peer> accepted = inBackground(server::accept);
    Peer peer = client.connect(address);
    accepted.get();
    client.attachSendSpace(LONG);
    client.newRequest().setMemory(pattern(LONG)).send(peer, 1, SendMode.BUFFERED).await();
    return new WeakReference<>(client);
  }
}
