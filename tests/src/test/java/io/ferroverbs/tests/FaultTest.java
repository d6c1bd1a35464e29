package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_DISCONNECTED;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_REM_OP_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_SUCCESS;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertInvalid;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionEventException;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.FaultInjector;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.SendMode;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.time.Duration;

class FaultTest {
  /** Checks that an adapter refuses. */
  private static boolean refuses(Device device) throws IOException {
    if (device.has(DeviceAttribute.Capability.EMBEDDED)) {
      return false;
    }
    try (ProtectionDomain domain = device.context().allocProtectionDomain()) {
      device.assertUnsupported(domain.getFaultInjector()::dropConnections);
    }
    return true;
  }

  @OnEveryDevice
  void theNthRequestFailsAndItsCompletionCanBeHeld(Device device) throws Exception {
    if (refuses(device)) {
      return;
    }
    try (Pair pair = new Pair(device)) {
      FaultInjector faults = pair.client.domain.getFaultInjector();
      assertInvalid("-1", () -> faults.failRequest(-1, IBV_WC_REM_OP_ERR));
      assertInvalid("success", () -> faults.failRequest(1, IBV_WC_SUCCESS));
      assertInvalid("delay", () -> faults.delayCompletions(Duration.ofSeconds(-1)));
      faults.failRequest(2, IBV_WC_REM_OP_ERR);
      pair.exchange();
      faults.delayCompletions(Duration.ofDays(1));
      pair.client.post(sendOf(), sendOf());
      pair.client.assertQuiet();
      faults.delayCompletions(Duration.ZERO);
      assertEquals(IBV_WC_REM_OP_ERR, pair.client.outcome().getStatus());
      assertEquals(IBV_WC_WR_FLUSH_ERR, pair.client.outcome().getStatus());
    }
  }

  @OnEveryDevice
  void aDroppedConnectionEndsAtBothEnds(Device device) throws Exception {
    if (refuses(device)) {
      return;
    }
    try (Pair pair = new Pair(device)) {
      pair.server.expectMessage(8);
      pair.client.domain.getFaultInjector().dropConnections();
      expect(pair.client.events, RDMA_CM_EVENT_DISCONNECTED);
      expect(pair.server.events, RDMA_CM_EVENT_DISCONNECTED);
      assertEquals(IBV_WC_WR_FLUSH_ERR, pair.server.outcome().getStatus());
    }
  }

  @OnEveryDevice
  void aRejectedEndpointLearnsTheCauseAndFreesItsMemory(Device device) throws Exception {
    if (refuses(device)) {
      return;
    }
    try (Endpoints endpoints = new Endpoints(device)) {
      FaultInjector faults =
          endpoints.connect(PATIENCE).get(0).getProtectionDomain().getFaultInjector();
      SocketAddress address = endpoints.server().getConnectionId().getSourceAddress();
      // The flush of its receive races the event.
      for (int round = 0; round < 100; round++) {
        Endpoints.Recorder client = endpoints.group.createEndpoint(device.context());
        client.isStrict = true;
        faults.rejectConnection();
        assertThrows(ConnectionEventException.class, () -> client.connect(address, PATIENCE));
        assertTrue(client.memory.isClosed());
      }
    }
  }

  @OnEveryDevice
  void aWorkerGoesOnAfterARejectionAndALostConnection(Device device) throws Exception {
    if (refuses(device)) {
      return;
    }
    WorkerOptions options =
        new WorkerOptions().setDevice(device.toString()).setProgressThread(true);
    try (Worker server = Worker.open(options);
        Worker client = Worker.open(options)) {
      InetSocketAddress address = server.listen(device.port(0));
      FaultInjector faults = client.getProtectionDomain().getFaultInjector();
      faults.rejectConnection();
      assertFails(VerbsException.Kind.CONNECTION, "injected", () -> client.connect(address));

      Peer peer = client.connect(address);
      Request unmatched = client.newRequest().send(peer, 1, SendMode.SYNCHRONOUS);
      faults.dropConnections();
      assertFails(VerbsException.Kind.CONNECTION, "has ended", unmatched::await);

      client.connect(address).send(2, pattern(100));
      assertArrayEquals(pattern(100), server.receive(2).getBytes());
    }
  }
}
