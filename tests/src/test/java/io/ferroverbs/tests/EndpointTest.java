package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_REJECTED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_SEND;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_SUCCESS;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expectAsync;
import static io.ferroverbs.tests.Fixtures.holding;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.nextOn;
import static io.ferroverbs.tests.Fixtures.part;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionEventException;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpoint;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaEndpoint;
import com.ibm.net.rdma.jverbs.endpoints.RdmaEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaPassiveEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;

class EndpointTest {
  /** Keeps a receive posted, and records all that its group tells it. */
  static final class Recorder extends RdmaActiveEndpoint {
    final BlockingQueue<Object> heard = new LinkedBlockingQueue<>();
    final Set<Thread> dispatchers = ConcurrentHashMap.newKeySet();
    volatile boolean stalled;
    MemoryRegion memory;
    private PostReceiveMethod receive;

    Recorder(RdmaActiveEndpointGroup<?> group, ConnectionId id) throws IOException {
      super(group, id);
    }

    @Override
    protected void init() throws IOException {
      memory = registerMemory(ByteBuffer.allocateDirect(16)).execute().free().getMemoryRegion();
      receive = preparePostRecv(List.of(receiveInto(part(memory, 0, 8)))).executeOrThrow();
      heard.add(isServerSide() ? "init server" : "init client");
    }

    @Override
    protected void onConnected() {
      heard.add("connected");
    }

    @Override
    protected synchronized void onDisconnected() {
      heard.add("disconnected");
    }

    @Override
    public void dispatchCqEvent(WorkCompletion completion) throws IOException {
      dispatchers.add(Thread.currentThread());
      while (stalled) {
        LockSupport.parkNanos(1_000_000);
      }
      if (completion.getStatus() == IBV_WC_SUCCESS && completion.getOpcode() == IBV_WC_RECV) {
        long value = memory.getBuffer().getLong();
        if (value == -1) {
          throw new IOException("a negative message");
        } else if (value < 0) {
          throw new LinkageError("a negative message");
        }
        receive.executeOrThrow();
        heard.add(value);
      }
    }

    void say(long value) throws IOException {
      memory.getBuffer().putLong(8, value);
      preparePostSend(List.of(sendOf(part(memory, 8, 8)))).executeOrThrow();
    }

    void assertHears(Object... expected) throws InterruptedException {
      for (Object next : expected) {
        assertEquals(next, heard.poll(PATIENCE, TimeUnit.MILLISECONDS));
      }
    }
  }

  static class Group extends RdmaActiveEndpointGroup<Recorder> {
    Group() throws IOException {
      this(1, Mode.BLOCKING);
    }

    Group(int threads, Mode mode) throws IOException {
      this(new AtomicReference<>(), threads, mode);
    }

    private Group(AtomicReference<Group> self, int threads, Mode mode) throws IOException {
      super(id -> new Recorder(self.get(), id), threads, mode);
      self.set(this);
    }
  }

  private static <C extends RdmaEndpoint> List<C> connect(Device device, RdmaEndpointGroup<C> group)
      throws Exception {
    try (RdmaServerEndpoint<C> listener =
        group.createServerEndpoint(device.context()).bind(device.port(0), 10)) {
      Future<C> server = inBackground(listener::accept);
      C client = group.createEndpoint(device.context());
      client.connect(listener.getConnectionId().getSourceAddress(), PATIENCE);
      List<C> both = List.of(client, server.get());
      device.letSettle();
      return both;
    }
  }

  private static List<Recorder> converse(Device device, Group group) throws Exception {
    List<Recorder> ends = connect(device, group);
    ends.get(0).assertHears("init client", "connected");
    ends.get(1).assertHears("init server", "connected");
    for (long value = 0; value < 10; value++) {
      ends.get((int) value % 2).say(value);
      ends.get(1 - (int) value % 2).assertHears(value);
    }
    return ends;
  }

  @OnEveryDevice
  void anActiveGroupConnectsDispatchesAndReportsTheEnd(Device device) throws Exception {
    try (Group group = new Group()) {
      List<Recorder> ends = converse(device, group);
      Recorder client = ends.get(0);
      Recorder server = ends.get(1);
      assertTrue(
          client.isConnected() && client.getQueuePair().getCap().getMaxSendWorkRequest() >= 400);
      assertSame(client.getCompletionQueue(), server.getCompletionQueue());
      assertFails(
          VerbsException.Kind.WRONG_STATE, "connection", () -> client.connect(device.port(1), 0));

      client.close();
      client.close();
      client.deregisterMemory(client.memory);
      server.assertHears("disconnected");
      server.close();
      assertEquals(List.of("disconnected"), List.copyOf(client.heard));
      assertEquals(List.of(), List.copyOf(server.heard));
      assertTrue(client.isClosed() && client.getQueuePair().isClosed() && !server.isConnected());
    }
  }

  @OnEveryDevice
  void severalThreadsDispatchInEitherModeAndEndWithTheGroup(Device device) throws Exception {
    for (RdmaActiveEndpointGroup.Mode mode : RdmaActiveEndpointGroup.Mode.values()) {
      Set<Thread> threads = new HashSet<>();
      List<Recorder> ends;
      try (Group group = new Group(2, mode)) {
        ends = converse(device, group);
        ends.forEach(end -> threads.addAll(end.dispatchers));
      }
      assertEquals(2, threads.size());
      assertTrue(ends.stream().allMatch(Recorder::isClosed));
      eventually(() -> threads.stream().noneMatch(Thread::isAlive));
    }
  }

  @OnEveryDevice
  void aSubclassChoosesQueuesSizesAndParameters(Device device) throws Exception {
    CompletionQueue own =
        device.context().createCompletionQueue(device.context().createCompletionChannel(), 64, 0);
    try (own;
        Group group =
            new Group() {
              @Override
              public QueuePair createQueuePair(Recorder endpoint) throws IOException {
                QueuePairInitAttribute attribute =
                    completingOn(endpoint.isServerSide() ? own : getCompletionQueue(endpoint));
                attribute.getCap().setMaxSendWorkRequest(16);
                return endpoint
                    .getConnectionId()
                    .createQueuePair(endpoint.getProtectionDomain(), attribute);
              }

              @Override
              protected ConnectionParameter getConnectionParameter(Recorder endpoint) {
                ConnectionParameter parameter = new ConnectionParameter();
                parameter.setPrivateData(new byte[] {(byte) (endpoint.isServerSide() ? 2 : 1)});
                return parameter;
              }
            }) {
      List<Recorder> ends = converse(device, group);
      assertSame(own, ends.get(1).getCompletionQueue());
      assertTrue(ends.get(0).getQueuePair().getCap().getMaxSendWorkRequest() < 400);
      assertEquals(
          List.of(2, 1), ends.stream().map(end -> (int) end.getPeerPrivateData()[0]).toList());
    }
  }

  @OnEveryDevice
  void theUserOfAPassiveGroupPolls(Device device) throws Exception {
    AtomicReference<RdmaEndpointGroup<RdmaEndpoint>> self = new AtomicReference<>();
    try (RdmaEndpointGroup<RdmaEndpoint> group =
        new RdmaPassiveEndpointGroup<>(id -> new RdmaEndpoint(self.get(), id))) {
      self.set(group);
      List<RdmaEndpoint> ends = connect(device, group);
      MemoryRegion inbox = holding(ends.get(1).getProtectionDomain(), new byte[8], LOCAL);
      ends.get(1).preparePostReceive(List.of(receiveInto(whole(inbox)))).executeOrThrow();
      ends.get(0)
          .preparePostSend(
              List.of(sendOf(whole(holding(ends.get(0).getProtectionDomain(), pattern(8), LOCAL)))))
          .executeOrThrow();
      assertEquals(IBV_WC_SEND, nextOn(ends.get(0).getCompletionQueue()).getOpcode());
      assertEquals(IBV_WC_RECV, nextOn(ends.get(1).getCompletionQueue()).getOpcode());
      assertArrayEquals(pattern(8), contents(inbox));
      ends.get(0).disconnect();
      eventually(() -> ends.stream().noneMatch(RdmaEndpoint::isConnected));
      ends.get(0).close();
      assertTrue(ends.get(0).getCompletionQueue().isClosed());
    }
  }

  @OnEveryDevice
  void connectThrowsOnARejectionAndOnItsTimeoutAndTheServerGoesOn(Device device) throws Exception {
    try (Group group = new Group();
        Logged log = new Logged();
        RdmaServerEndpoint<Recorder> listener =
            group.createServerEndpoint(device.context()).bind(device.port(0), 10)) {
      Recorder refused = group.createEndpoint(device.context());
      assertEquals(
          RDMA_CM_EVENT_REJECTED,
          assertThrows(
                  ConnectionEventException.class,
                  () -> refused.connect(device.port(20_805), PATIENCE))
              .getEventType());
      assertTrue(refused.isClosed());

      SocketAddress address = listener.getConnectionId().getSourceAddress();
      assertFails(
          VerbsException.Kind.TIMED_OUT,
          "ESTABLISHED",
          () -> group.createEndpoint(device.context()).connect(address, 4 * MOMENT));
      Thread.sleep(MOMENT);
      Future<Recorder> accepted = inBackground(listener::accept);
      Recorder patient = group.createEndpoint(device.context());
      Future<?> connected =
          inBackground(
              () -> {
                patient.connect(address, 0);
                return null;
              });
      SocketAddress served =
          accepted.get(PATIENCE, TimeUnit.MILLISECONDS).getConnectionId().getDestinationAddress();
      connected.get();
      assertEquals(patient.getConnectionId().getSourceAddress(), served);
      assertEquals(1, log.count("came to nothing"));
    }
  }

  @Test
  void connectThrowsForAnAddressThatNoDeviceServes() throws Exception {
    try (Group group = new Group()) {
      SocketAddress unknown = InetSocketAddress.createUnresolved("nowhere.invalid", 1);
      assertFails(
          VerbsException.Kind.CONNECTION,
          "nowhere.invalid is unknown",
          () -> group.createEndpoint().connect(unknown, PATIENCE));
      Recorder endpoint = group.createEndpoint(VerbsContext.open("shm0"));
      // shm0 looks only at this host's own addresses, so nothing is sent.
      assertMentions(
          "203.0.113.7",
          assertThrows(
                  VerbsException.class,
                  () -> endpoint.connect(new InetSocketAddress("203.0.113.7", 1), PATIENCE))
              .getMessage());
    }
  }

  @Test
  void acceptEndsOnTimeoutInterruptAndClose() throws Exception {
    try (Group group = new Group()) {
      RdmaServerEndpoint<Recorder> listener = group.createServerEndpoint();
      assertFails(VerbsException.Kind.WRONG_STATE, "not bound", listener::accept);
      assertNull(listener.bind(Device.shm0().port(0), 0).accept(MOMENT));
      Thread.currentThread().interrupt();
      assertThrows(InterruptedIOException.class, listener::accept);
      assertTrue(Thread.interrupted());
      Future<Recorder> waiting = inBackground(listener::accept);
      Thread.sleep(MOMENT);
      listener.close();
      assertMentions("is closed", assertThrows(ExecutionException.class, waiting::get).getCause());
    }
  }

  @Test
  void aGroupRefusesItsFiveHundredAndFirstEndpoint() throws Exception {
    try (Group group = new Group();
        Group clients = new Group();
        RdmaServerEndpoint<Recorder> listener =
            group.createServerEndpoint().bind(Device.shm0().port(0), 0)) {
      Recorder last = null;
      for (int count = 0; count < 500; count++) {
        last = group.createEndpoint();
      }
      assertFails(VerbsException.Kind.OVERFLOW, "500 endpoints", group::createEndpoint);
      Future<VerbsException> accept =
          inBackground(
              () -> assertFails(VerbsException.Kind.OVERFLOW, "500 endpoints", listener::accept));
      assertThrows(
          ConnectionEventException.class,
          () ->
              clients
                  .createEndpoint()
                  .connect(listener.getConnectionId().getSourceAddress(), PATIENCE));
      assertMentions("setMaxEndpoints", accept.get().getRemedy());
      last.close();
      assertFalse(group.createEndpoint().isClosed());
    }
  }

  @Test
  void endpointsGetAnotherQueueBeforeTheyCouldOverflowOne() throws Exception {
    try (Group group = new Group()) {
      Map<CompletionQueue, Integer> needs = new HashMap<>();
      for (int count = 0; count < 25; count++) {
        converse(Device.shm0(), group)
            .forEach(end -> needs.merge(end.getCompletionQueue(), 800, Integer::sum));
      }
      assertTrue(needs.size() > 1);
      needs.forEach((queue, entries) -> assertTrue(entries <= queue.getMaxEventEntries()));
    }
  }

  @OnEveryDevice
  void anOverflowClosesTheEndpointsOfThatQueueWithItsCause(Device device) throws Exception {
    try (CompletionQueue small =
            device
                .context()
                .createCompletionQueue(device.context().createCompletionChannel(), 4, 0);
        Logged log = new Logged();
        Group group =
            new Group() {
              @Override
              protected CompletionQueue getCompletionQueue(Recorder endpoint) throws IOException {
                return endpoint.isServerSide() ? super.getCompletionQueue(endpoint) : small;
              }
            }) {
      List<Recorder> ends = converse(device, group);
      Recorder client = ends.get(0);
      client.stalled = true;
      SendWorkRequest write =
          remote(IBV_WR_RDMA_WRITE, ends.get(1).memory, part(client.memory, 0, 1));
      client.preparePostSend(Collections.nCopies(200, write)).executeOrThrow();
      expectAsync(device.context(), event -> event.getCompletionQueue() == small);
      client.stalled = false;
      client.assertHears("disconnected");
      assertMentions("overflowed", client.getFailure());
      assertEquals(1, log.count("its completion queue failed"));
    }
  }

  @OnEveryDevice
  void memoryOfAServerEndpointServesTheGroupsThatShareItsDomain(Device device) throws Exception {
    try (Group owner = new Group()) {
      RdmaServerEndpoint<Recorder> listener = owner.createServerEndpoint(device.context());
      ByteBuffer buffer = ByteBuffer.allocateDirect(8).putLong(0, 42);
      MemoryRegion early = listener.registerMemory(buffer).executeOrThrow().getMemoryRegion();
      try (Group guest = new Group()) {
        guest.setProtectionDomain(listener.getProtectionDomain());
        for (Group group : List.of(owner, guest)) {
          List<Recorder> ends = converse(device, group);
          ends.get(1).preparePostSend(List.of(sendOf(whole(early)))).executeOrThrow();
          ends.get(0).assertHears(42L);
        }
        try (ProtectionDomain late = device.context().allocProtectionDomain()) {
          assertFails(
              VerbsException.Kind.WRONG_STATE,
              "already uses",
              () -> guest.setProtectionDomain(late));
        }
      }
      assertFalse(early.getProtectionDomain().isClosed());
      early.close();
    }
  }

  @Test
  void aServerEndpointWithoutADeviceHasNoDomain() throws Exception {
    try (Group group = new Group()) {
      RdmaServerEndpoint<Recorder> listener = group.createServerEndpoint();
      assertFails(
          VerbsException.Kind.WRONG_STATE, "a specific address", listener::getProtectionDomain);
      listener.bind(Device.shm0().port(0), 0);
      assertSame(Device.shm0().context(), listener.getProtectionDomain().getContext());
    }
  }

  @Test
  void aHookThatWaitsForItsEndpointsMonitorDoesNotHoldUpTheClose() throws Exception {
    try (Group group = new Group()) {
      List<Recorder> ends = converse(Device.shm0(), group);
      Recorder server = ends.get(1);
      synchronized (server) {
        ends.get(0).close();
        eventually(() -> !server.isConnected());
        server.close();
      }
      server.assertHears("disconnected");
    }
  }

  @Test
  void aHandlerThatThrowsClosesOnlyItsOwnEndpoint() throws Exception {
    try (Group group = new Group();
        Logged log = new Logged()) {
      List<Recorder> bystanders = converse(Device.shm0(), group);
      for (long poison : List.of(-1, -2)) {
        List<Recorder> ends = converse(Device.shm0(), group);
        ends.get(0).say(poison);
        ends.get(1).assertHears("disconnected");
        assertMentions("a negative message", ends.get(1).getFailure());
      }
      assertEquals(2, log.count("dispatchCqEvent threw"));
      bystanders.get(0).say(1);
      bystanders.get(1).assertHears(1L);
    }
  }
}
