package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_DISCONNECTED;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.collectGarbage;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.pattern;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.endpoints.RdmaPassiveEndpointGroup;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Worker;
import java.io.File;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.util.List;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class TeardownTest {
  @OnEveryDevice
  void childrenBeforeParents(Device device) throws Exception {
    Pair pair = new Pair(device);
    pair.exchange();
    pair.client.id.disconnect();
    for (End end : List.of(pair.client, pair.server)) {
      expect(end.events, RDMA_CM_EVENT_DISCONNECTED);
      end.domain.deregisterMemoryRegion(end.blank(8, LOCAL)).executeOrThrow().free();
      end.id.destroyQueuePair();
      end.id.destroy();
      device.context().destroyCompletionQueue(end.queue);
      device.context().destroyCompletionChannel(end.channel);
      device.context().deallocProtectionDomain(end.domain);
    }
    pair.listener.destroy();
    pair.server.events.destroyEventChannel();
    assertTrue(
        pair.server.queuePair.isClosed()
            && pair.server.domain.isClosed()
            && pair.server.events.isClosed());
  }

  @OnEveryDevice
  void queuesBeforeTheirQueuePair(Device device) throws Exception {
    Pair pair = new Pair(device);
    MemoryRegion stillPosted = pair.server.expectMessage(8);
    pair.server.id.disconnect();
    expect(pair.server.events, RDMA_CM_EVENT_DISCONNECTED);
    pair.server.domain.deregisterMemoryRegion(stillPosted).executeOrThrow();
    for (End end : List.of(pair.server, pair.client)) {
      PollCQMethod poll = end.queue.pollCQ(completions(1), 1);
      device.context().destroyCompletionQueue(end.queue);
      device.context().destroyCompletionChannel(end.channel);
      end.id.destroyQueuePair();
      device.context().deallocProtectionDomain(end.domain);
      end.id.destroy();
      end.events.destroyEventChannel();
      assertFalse(poll.isValid());
    }
  }

  @OnEveryDevice
  void theChannelFirstAndRegionsLastAgainAndAgain(Device device) throws Exception {
    for (int cycle = 0; cycle < 3; cycle++) {
      Pair pair = new Pair(device);
      pair.client.events.destroyEventChannel();
      pair.server.events.destroyEventChannel();
      collectGarbage();
      pair.exchange();
      for (End end : List.of(pair.client, pair.server)) {
        MemoryRegion region = end.blank(8, LOCAL);
        device.context().destroyCompletionQueue(end.queue);
        device.context().destroyCompletionChannel(end.channel);
        end.id.destroyQueuePair();
        device.context().deallocProtectionDomain(end.domain);
        assertTrue(end.domain.deregisterMemoryRegion(region).execute().free().isSuccess());
      }
    }
  }

  @OnEveryDevice
  void aChannelWithAnUnacknowledgedEventIsDestroyed(Device device) throws Exception {
    EventChannel events = EventChannel.createEventChannel();
    device.newId(events).resolveAddress(null, device.port(7471), 1000);
    assertNotNull(events.getConnectionEvent(PATIENCE));
    events.destroyEventChannel();
    assertEquals(-1, events.getFD());
  }

  @Test
  void forgottenResourcesAreReleased() throws Exception {
    Callable<Integer> descriptors = () -> new File("/proc/self/fd").list().length;
    VerbsContext context = VerbsContext.open("shm0");
    collectGarbage();
    int before = descriptors.call();
    for (int count = 0; count < 50; count++) {
      Device.shm0().listen(EventChannel.createEventChannel());
      context.createCompletionQueue(context.createCompletionChannel(), 1, 0);
      context.allocProtectionDomain().allocateMemoryRegion(4096, OPEN).getBuffer();
    }
    eventually(
        () -> {
          System.gc();
          return descriptors.call() < before + 10;
        });
  }

  @OnEveryDevice
  void aForgottenConnectionIsReleasedOnceItsPeerHasGone(Device device) throws Exception {
    Pair pair = new Pair(device);
    Reference<MemoryRegion> region = new WeakReference<>(pair.server.blank(8, OPEN));
    End client = pair.client;
    pair = null;
    collectGarbage();
    assertNotNull(region.get());
    client.close();
    eventually(
        () -> {
          System.gc();
          return region.get() == null;
        });
  }

  @OnEveryDevice
  void aForgottenWorkerDeliversWhatItSentAndCloses(Device device) throws Exception {
    try (Worker server = Worker.open(Workers.options(device).setProgressThread(true))) {
      Worker.open(Workers.options(device))
          .connect(server.listen(device.port(0)))
          .send(1, pattern(8));
      Peer peer = server.accept();
      eventually(
          () -> {
            System.gc();
            return peer.getFailure() != null;
          });
      assertArrayEquals(pattern(8), peer.receive(1).getBytes());
    }
  }

  /** Returns from main with a connection, a group and a listener open. */
  static final class Leaky {
    private Leaky() {}

    public static void main(String[] arguments) throws Exception {
      new Pair(Device.shm0()).exchange();
      new RdmaPassiveEndpointGroup<>(id -> null).createServerEndpoint();
    }
  }

  @Test
  @Tag("host")
  void leakedObjectsDoNotKeepTheJvmAlive() throws Exception {
    try (Child child = Child.jvm(Leaky.class)) {
      assertEquals("", child.finish(0));
    }
  }
}
