package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpoint;
import com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpointGroup;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.net.SocketAddress;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** An active group that connects to its own server endpoint. */
final class Endpoints implements AutoCloseable {
  /** Has one receive posted, and keeps its completions. */
  static final class Recorder extends RdmaActiveEndpoint {
    final BlockingQueue<WorkCompletion> completed = new LinkedBlockingQueue<>();
    final CountDownLatch disconnected = new CountDownLatch(1);
    volatile MemoryRegion memory;

    /** Whether a failed completion makes its handler throw. */
    volatile boolean isStrict;

    Recorder(RdmaActiveEndpointGroup<?> group, ConnectionId id) throws IOException {
      super(group, id);
    }

    @Override
    protected void init() throws IOException {
      memory = getProtectionDomain().allocateMemoryRegion(8, LOCAL);
      preparePostRecv(List.of(receiveInto(whole(memory)))).executeOrThrow();
    }

    @Override
    protected void onDisconnected() {
      disconnected.countDown();
    }

    @Override
    public void dispatchCqEvent(WorkCompletion completion) throws IOException {
      completed.add(completion.clone());
      if (isStrict) {
        completion.check();
      }
    }

    /** Checks that a number gets to the other end. */
    void tell(Recorder other, long number) throws Exception {
      memory.getBuffer().putLong(number);
      preparePostSend(List.of(sendOf(whole(memory)))).executeOrThrow();
      other.completed.poll(PATIENCE, TimeUnit.MILLISECONDS).check();
      assertEquals(number, other.memory.getBuffer().getLong());
    }

    @Override
    public void close() throws IOException {
      super.close();
      if (memory != null) {
        memory.close();
      }
    }
  }

  final RdmaActiveEndpointGroup<Recorder> group = new RdmaActiveEndpointGroup<>(this::create);
  private final Device device;
  private RdmaServerEndpoint<Recorder> server;

  Endpoints(Device device) throws IOException {
    this.device = device;
  }

  private Recorder create(ConnectionId id) throws IOException {
    return new Recorder(group, id);
  }

  RdmaServerEndpoint<Recorder> server() throws IOException {
    if (server == null) {
      server = group.createServerEndpoint(device.context()).bind(device.port(0), 0);
    }
    return server;
  }

  /** Returns a new client and its other end. If the server fails, that is what it throws. */
  List<Recorder> connect(int timeout) throws Exception {
    SocketAddress address = server().getConnectionId().getSourceAddress();
    Recorder client = group.createEndpoint(device.context());
    Future<Recorder> accepted = inBackground(() -> server.accept(timeout));
    try {
      client.connect(address, timeout);
    } catch (IOException failure) {
      accepted.get();
      throw failure;
    }
    device.letSettle();
    return Arrays.asList(client, accepted.get());
  }

  @Override
  public void close() throws IOException {
    group.close();
  }
}
