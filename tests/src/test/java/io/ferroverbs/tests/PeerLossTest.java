package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Workers.LONG;
import static io.ferroverbs.tests.Workers.SOON;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.transfer.Claim;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.SendMode;
import io.ferroverbs.transfer.Worker;
import java.util.List;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;

/** The Rust suite kills peers at every stage. This checks that Java's waiters hear of it. */
class PeerLossTest {
  /** Connects a worker and an endpoint, offers a long message, and then does nothing. */
  static final class Victim {
    private Victim() {}

    public static void main(String[] arguments) throws Exception {
      Device device = Device.of(arguments[0], arguments[1]);
      try (Endpoints endpoints = new Endpoints(device);
          Worker worker = Worker.open(Workers.options(device))) {
        endpoints
            .group
            .createEndpoint(device.context())
            .connect(device.port(Integer.parseInt(arguments[2])), PATIENCE);
        Peer peer = worker.connect(device.port(Integer.parseInt(arguments[3])));
        worker.newRequest().setMemory(new byte[LONG]).send(peer, 1);
        Thread.sleep(2 * PATIENCE);
      }
    }
  }

  @OnEveryDevice
  @Tag("host")
  void everyWaiterWakesWithTheCauseWhenThePeerIsKilled(Device device) throws Exception {
    int rounds = Soak.count(1, 5);
    try (Endpoints endpoints = new Endpoints(device);
        Worker worker = Worker.open(Workers.options(device))) {
      int endpointPort = endpoints.server().getConnectionId().getSourcePort();
      int workerPort = worker.listen(device.port(0)).getPort();
      for (int round = 0; round < rounds; round++) {
        Endpoints.Recorder endpoint;
        List<Future<?>> waits;
        try (Child victim =
            Child.jvm(
                Victim.class, device, device.ip().getHostAddress(), endpointPort, workerPort)) {
          endpoint = endpoints.server().accept(PATIENCE);
          Peer peer = worker.accept(SOON);
          Claim offered = peer.claim(1, SOON);
          waits =
              List.of(
                  inBackground(offered::receive),
                  inBackground(() -> peer.receive(2)),
                  inBackground(peer::probe),
                  inBackground(worker.newRequest().send(peer, 3, SendMode.SYNCHRONOUS)::await),
                  worker.newRequest().receive(peer, 4).toFuture());
          victim.stop();
          assertTrue(waits.stream().noneMatch(Future::isDone));
        }
        for (Future<?> wait : waits) {
          assertMentions("has ended", assertThrows(ExecutionException.class, wait::get).getCause());
        }
        endpoint.disconnected.await();
        assertEquals(
            WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR, endpoint.completed.take().getStatus());
      }
    }
  }
}
