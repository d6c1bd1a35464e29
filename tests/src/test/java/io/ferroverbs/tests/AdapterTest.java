package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpoint;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/**
 * Java and the command line under vendors' rules. Each test is a JVM of an ordinary user's, on the
 * strict libibverbs, and does several things because JVMs are slow to start in the guest.
 */
@Tag("kernel")
@Tag("strict")
class AdapterTest {
  private static String run(String adapters, String failures, Class<?> main) throws Exception {
    List<String> command =
        new ArrayList<>(
            List.of("prlimit", "--memlock=8388608", "setpriv", "--bounding-set", "-ipc_lock"));
    command.addAll(Child.java(main));
    Map<String, String> environment =
        Map.of(
            "LD_PRELOAD",
            System.getenv("STRICT_LIBRARY"),
            "STRICT_ADAPTERS",
            adapters,
            "STRICT_FAIL",
            failures);
    try (Child child = new Child(environment, command)) {
      return child.finish(0);
    }
  }

  static final class OnConnectX {
    private static RdmaActiveEndpointGroup<Endpoints.Recorder> group;

    private OnConnectX() {}

    public static void main(String[] arguments) throws Exception {
      Device adapter = Device.of("rxe0", System.getenv("RXE_ADDR"));
      assertEquals(8 << 20, adapter.context().getLockedMemoryLimit());
      assertEquals(Long.MAX_VALUE, Device.shm0().context().getLockedMemoryLimit());
      aGroupWithManyThreadsFitsTheLimit(adapter);
      for (Device expected : List.of(adapter, Device.shm0())) {
        try (Worker server = Worker.open(new WorkerOptions().setProgressThread(true));
            Worker client = Worker.open()) {
          client
              .connect(server.listen(new InetSocketAddress(expected.ip(), 0)))
              .send(1, new byte[8]);
          assertEquals(8, server.receive(1).getLength());
          assertEquals(expected.context(), client.getProtectionDomain().getContext());
        }
      }
      Process printenv = new ProcessBuilder("printenv", "MLX5_SCATTER_TO_CQE").start();
      assertEquals(1, printenv.waitFor(), "the environment was changed");
      String report = new Cli("doctor").finish(0);
      assertMentions("warning  port            rxe1 port 1 is down", report);
      assertMentions("warning  port            rxe0 port 2 is down", report);
      assertMentions("rxe2 has no reliable connections", report);
      assertMentions("the default device is rxe0", report);
      assertMentions("RoCE v2 on rxe", new Cli("devices --device rxe0").finish(0));
      assertMentions("12 checks, 0 failed", new Cli("selftest").finish(0));
    }

    private static void aGroupWithManyThreadsFitsTheLimit(Device adapter) throws Exception {
      group =
          new RdmaActiveEndpointGroup<>(
              id -> new Endpoints.Recorder(group, id), 12, RdmaActiveEndpointGroup.Mode.BLOCKING);
      RdmaServerEndpoint<Endpoints.Recorder> server =
          group.createServerEndpoint().bind(adapter.port(0), 0);
      for (int count = 0; count < 6; count++) {
        Future<Endpoints.Recorder> accepted = Fixtures.inBackground(() -> server.accept(PATIENCE));
        Endpoints.Recorder client = group.createEndpoint();
        client.connect(server.getConnectionId().getSourceAddress(), PATIENCE);
        client.tell(accepted.get(), count);
      }
      group.close();
    }
  }

  @Test
  void defaultsWorkOnAConnectXBesideAnUnpluggedPortAndAnEfa() throws Exception {
    run("rxe2=efa rxe1=mlx5,down rxe0=mlx5,second-port-down siw0=cxgb4,down", "", OnConnectX.class);
  }

  static final class OnX722 {
    private static final int MESSAGES = 5;
    private static RdmaActiveEndpointGroup<Late> group;

    private OnX722() {}

    /** Handles nothing until its connection has ended. */
    private static final class Late extends RdmaActiveEndpoint {
      final CountDownLatch received = new CountDownLatch(MESSAGES);
      private final CompletableFuture<Void> disconnected = new CompletableFuture<>();

      Late(ConnectionId id) throws IOException {
        super(group, id);
      }

      @Override
      protected void init() throws IOException {
        preparePostRecv(Collections.nCopies(MESSAGES, Fixtures.receiveInto())).executeOrThrow();
      }

      @Override
      protected void onDisconnected() {
        disconnected.complete(null);
      }

      @Override
      public void dispatchCqEvent(WorkCompletion completion) throws IOException {
        disconnected.join();
        if (completion.getStatus() == WorkCompletion.Status.IBV_WC_SUCCESS && isServerSide()) {
          received.countDown();
          preparePostRecv(List.of(Fixtures.receiveInto())).executeOrThrow();
        }
      }
    }

    private static void aHandlerThatPostsAgainStillGetsADepartedPeersMessages(Device adapter)
        throws Exception {
      group = new RdmaActiveEndpointGroup<>(Late::new);
      RdmaServerEndpoint<Late> server = group.createServerEndpoint().bind(adapter.port(0), 0);
      Future<Late> accepted = Fixtures.inBackground(() -> server.accept(PATIENCE));
      Late client = group.createEndpoint();
      client.connect(server.getConnectionId().getSourceAddress(), PATIENCE);
      adapter.letSettle();
      client.preparePostSend(Collections.nCopies(MESSAGES, Fixtures.sendOf())).executeOrThrow();
      adapter.letSettle();
      client.disconnect();
      assertTrue(accepted.get().received.await(PATIENCE, TimeUnit.MILLISECONDS));
      group.close();
    }

    public static void main(String[] arguments) throws Exception {
      assertMentions("9 checks, 0 failed", new Cli("selftest --device siw0").finish(0));
      String report = new Cli("doctor").finish(1);
      assertMentions("problem  device          rxe0 has a node GUID of zero", report);
      assertFalse(report.contains("problem  self-test"), report);
      Device adapter = Device.of("siw0", System.getenv("SIW_ADDR"));
      Cli server = new Cli(adapter, "perf -s -p 0");
      new Cli(adapter, "perf -c -t 50ms -S 64 -p " + server.port()).finish(0);
      aHandlerThatPostsAgainStillGetsADepartedPeersMessages(adapter);
      try (Logged log = new Logged("remote write");
          Pair pair = new Pair(adapter)) {
        MemoryRegion sink = pair.client.blank(8, LOCAL);
        pair.client.post(remote(IBV_WR_RDMA_READ, pair.server.blank(8, OPEN), whole(sink)));
        eventually(() -> log.count("iWARP adapters reject") == 1);
      }
    }
  }

  @Test
  void defaultsWorkOnAnX722BesideAFunctionWithNoGuid() throws Exception {
    run("rxe0=mlx5,zero-guid siw0=x722 rxe1=mlx5,down rxe2=mlx5,down", "", OnX722.class);
  }

  static final class Stuck {
    private Stuck() {}

    private static WeakReference<ByteBuffer> registerAndClose(String device) throws Exception {
      ProtectionDomain domain = VerbsContext.open(device).allocProtectionDomain();
      ByteBuffer buffer = ByteBuffer.allocateDirect(4096);
      domain.registerMemoryRegion(buffer, OPEN).executeOrThrow().getMemoryRegion().close();
      return new WeakReference<>(buffer);
    }

    public static void main(String[] arguments) throws Exception {
      WeakReference<ByteBuffer> kept = registerAndClose("rxe0");
      WeakReference<ByteBuffer> freed = registerAndClose("shm0");
      collectGarbage();
      assertNull(freed.get());
      assertNotNull(kept.get());
      assertMentions("create queue pair", new Cli("selftest --device rxe0").finish(1));
    }
  }

  @Test
  void aBufferThatCannotBeDeregisteredIsKeptAndAFailingAdapterFailsTheSelfTest() throws Exception {
    run("rxe0=mlx5", "ibv_dereg_mr=16 ibv_create_qp=28", Stuck.class);
  }
}
