package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.AsyncEvent.EventType.IBV_EVENT_QP_ACCESS_ERR;
import static com.ibm.net.rdma.jverbs.verbs.AsyncEvent.EventType.IBV_EVENT_SRQ_LIMIT_REACHED;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_ATOMIC;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_ERR;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_FENCE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_INLINE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_ATOMIC_CMP_AND_SWP;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_ATOMIC_FETCH_AND_ADD;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE_WITH_IMM;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND_WITH_IMM;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_COMP_SWAP;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_FETCH_ADD;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV_RDMA_WITH_IMM;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_SEND;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_LOC_LEN_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_LOC_PROT_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_LOC_QP_OP_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_REM_ACCESS_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_REM_INV_REQ_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_REM_OP_ERR;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_SUCCESS;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Status.IBV_WC_WR_FLUSH_ERR;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.expectAsync;
import static io.ferroverbs.tests.Fixtures.part;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.AsyncEvent;
import com.ibm.net.rdma.jverbs.verbs.CompletionStatusException;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.RefusedRequestException;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SharedReceiveQueue;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

class TransferTest {
  @OnEveryDevice
  void eachOpcodeMovesFromOneByteToAMebibyte(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      for (int length : new int[] {1, 4097, 1 << 20}) {
        MemoryRegion source = pair.client.filled(pattern(length), LOCAL);
        MemoryRegion inbox = pair.server.expectMessage(length);
        assertEquals(IBV_WC_SEND, pair.client.run(sendOf(whole(source))).getOpcode());
        WorkCompletion received = pair.server.success();
        assertEquals(
            List.of(IBV_WC_RECV, length, pair.server.queuePair.getQueuePairNum()),
            List.of(received.getOpcode(), received.getByteLength(), received.getQueuePairNum()));
        assertArrayEquals(pattern(length), contents(inbox));

        // The server makes no call from here on.
        MemoryRegion target = pair.server.blank(length, OPEN);
        MemoryRegion copy = pair.client.blank(length, LOCAL);
        assertEquals(
            IBV_WC_RDMA_WRITE,
            pair.client.run(remote(IBV_WR_RDMA_WRITE, target, whole(source))).getOpcode());
        assertEquals(
            IBV_WC_RDMA_READ,
            pair.client.run(remote(IBV_WR_RDMA_READ, target, whole(copy))).getOpcode());
        assertArrayEquals(pattern(length), contents(copy));
      }
    }
  }

  @OnEveryDevice
  void requestsInFlightShareIdsListsAndBuffers(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion source = pair.client.filled(new byte[] {1, 2, 3, 4, 5}, LOCAL);
      MemoryRegion inbox = pair.server.blank(6, LOCAL);
      SendWorkRequest gather = sendOf(part(source, 3, 2), part(source, 0, 3));
      SendWorkRequest twin = sendOf();
      twin.setSgeList(gather.getSgeList());
      pair.server
          .queuePair
          .preparePostReceive(
              Collections.nCopies(2, receiveInto(part(inbox, 5, 1), part(inbox, 0, 4))))
          .executeOrThrow();
      pair.client.post(gather, twin);
      for (End end : List.of(pair.client, pair.client, pair.server, pair.server)) {
        assertEquals(0, end.success().getWorkRequestId());
      }
      assertArrayEquals(new byte[] {5, 1, 2, 3, 0, 4}, contents(inbox));
    }
  }

  @OnEveryDevice
  void inlineDataIsCopiedAtThePostAndAFenceWaitsForAnUnsignalledRead(Device device)
      throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion outbox = pair.client.filled(pattern(24), LOCAL);
      MemoryRegion inbox = pair.server.expectMessage(24);
      SendWorkRequest inline = sendOf(whole(outbox));
      inline.setSendFlags(IBV_SEND_INLINE);
      pair.client.post(inline);
      outbox.getBuffer().put(new byte[24]);
      pair.server.success();
      assertArrayEquals(pattern(24), contents(inbox));

      MemoryRegion relay = pair.client.blank(100_000, LOCAL);
      SendWorkRequest read =
          remote(IBV_WR_RDMA_READ, pair.server.filled(pattern(100_000), OPEN), whole(relay));
      read.setSendFlags(0);
      SendWorkRequest fenced = sendOf(whole(relay));
      fenced.setSendFlags(IBV_SEND_FENCE | IBV_SEND_SIGNALED);
      MemoryRegion echo = pair.server.expectMessage(100_000);
      pair.client.post(read, fenced);
      assertEquals(IBV_WC_SEND, pair.client.success().getOpcode());
      pair.server.success();
      assertArrayEquals(pattern(100_000), contents(echo));
      pair.client.assertQuiet();
    }
  }

  @OnEveryDevice
  void signalAllCompletesUnsignalledRequests(Device device) throws Exception {
    try (Pair pair = new Pair(device, (domain, attribute) -> attribute.setSignalAll(true))) {
      pair.server.expectMessage(1);
      assertEquals(IBV_WC_SEND, pair.client.run(new SendWorkRequest()).getOpcode());
    }
  }

  @OnEveryDevice
  void immediateDataArrivesAsItWasGiven(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion target = pair.server.blank(8, OPEN);
      for (boolean write : new boolean[] {false, true}) {
        SendWorkRequest request =
            remote(
                write ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_SEND_WITH_IMM,
                target,
                whole(pair.client.filled(pattern(8), LOCAL)));
        request.setImmediateData(0x81020304);
        if (!device.has(
            write
                ? DeviceAttribute.Capability.WRITE_WITH_IMMEDIATE
                : DeviceAttribute.Capability.SEND_WITH_IMMEDIATE)) {
          device.assertUnsupported(() -> pair.client.post(request));
          continue;
        }
        MemoryRegion inbox = pair.server.expectMessage(8);
        pair.server.expectMessage(8);
        pair.client.prepare(request).executeOrThrow().setImmediateData(0, 7).executeOrThrow();
        WorkCompletion first = pair.server.success();
        assertEquals(write ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV, first.getOpcode());
        assertTrue(first.hasImmediateData());
        assertEquals(0x81020304, first.getImmediateData());
        assertEquals(7, pair.server.success().getImmediateData());
        assertArrayEquals(pattern(8), contents(write ? target : inbox));
      }
    }
  }

  @OnEveryDevice
  void atomicsReturnTheOldValueAndSurviveAChangeOfOpcode(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion result = pair.client.domain.allocateMemoryRegion(8, LOCAL);
      if (!device.has(DeviceAttribute.Capability.ATOMICS)) {
        device.assertUnsupported(
            () -> pair.client.post(remote(IBV_WR_ATOMIC_FETCH_AND_ADD, result, whole(result))));
        return;
      }
      MemoryRegion word =
          pair.server.domain.allocateMemoryRegion(8, OPEN | IBV_ACCESS_REMOTE_ATOMIC);
      ByteBuffer old = result.getBuffer().order(ByteOrder.nativeOrder());
      long big = 5L << 40 | 3;
      SendWorkRequest request = remote(IBV_WR_ATOMIC_FETCH_AND_ADD, word, whole(result));
      request.setCompareAdd(big);
      request.setSwap(-9);
      PostSendMethod call = pair.client.prepare(request);
      List<Object> seen = new ArrayList<>();
      for (var opcode :
          List.of(
              IBV_WR_ATOMIC_FETCH_AND_ADD,
              IBV_WR_RDMA_READ,
              IBV_WR_ATOMIC_CMP_AND_SWP,
              IBV_WR_ATOMIC_CMP_AND_SWP)) {
        call.setOpcode(0, opcode).executeOrThrow();
        seen.addAll(List.of(pair.client.success().getOpcode(), old.getLong(0)));
      }
      assertEquals(
          List.of(
              IBV_WC_FETCH_ADD,
              0L,
              IBV_WC_RDMA_READ,
              big,
              IBV_WC_COMP_SWAP,
              big,
              IBV_WC_COMP_SWAP,
              -9L),
          seen);
    }
  }

  @OnEveryDevice
  void aLocalAddressOutsideItsRegionIsAProtectionError(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      pair.server.expectMessage(8192);
      pair.client.post(sendOf(part(pair.client.blank(4096, LOCAL), 1, 4096)));
      WorkCompletion failed = pair.client.outcome();
      if (device.is("rxe") || device.is("siw")) {
        // They report a flush and an operation error.
        assertThrows(CompletionStatusException.class, failed::check);
        return;
      }
      assertEquals(IBV_WC_LOC_PROT_ERR, failed.getStatus());
      assertMentions(
          "outside its region",
          assertThrows(CompletionStatusException.class, failed::check).getMessage());
    }
  }

  @OnEveryDevice
  void aRemoteViolationFailsTheRequestAndChangesNothing(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion secret = pair.server.filled(pattern(8), LOCAL);
      MemoryRegion copy = pair.client.blank(8, LOCAL);
      pair.client.post(remote(IBV_WR_RDMA_READ, secret, whole(copy)));
      WorkCompletion.Status status = pair.client.outcome().getStatus();
      // Soft-iWARP only ends the connection.
      assertEquals(
          device.is("siw") && status != IBV_WC_SUCCESS ? status : IBV_WC_REM_ACCESS_ERR, status);
      assertArrayEquals(new byte[8], contents(copy));
      if (device.has(DeviceAttribute.Capability.EMBEDDED)) {
        AsyncEvent event =
            expectAsync(device.context(), it -> it.getQueuePair() == pair.server.queuePair);
        assertEquals(IBV_EVENT_QP_ACCESS_ERR, event.getEventType());
      }
    }
  }

  @OnEveryDevice
  void aMessageTooLongFailsBothSidesForGood(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      pair.server.expectMessage(8);
      pair.server.expectMessage(64);
      pair.client.post(sendOf(whole(pair.client.blank(9, LOCAL))));
      WorkCompletion received = pair.server.outcome();
      WorkCompletion sent = pair.client.outcome();
      assertEquals(
          device.is("rxe") ? IBV_WC_LOC_QP_OP_ERR : IBV_WC_LOC_LEN_ERR, received.getStatus());
      assertNotNull(received.getOpcode());
      assertEquals(IBV_WC_WR_FLUSH_ERR, pair.server.outcome().getStatus());
      if (device.has(DeviceAttribute.Capability.COMPLETION_MEANS_PLACED)) {
        assertEquals(
            device.is("rxe") ? IBV_WC_REM_OP_ERR : IBV_WC_REM_INV_REQ_ERR, sent.getStatus());
      }
      eventually(() -> pair.client.queuePair.query().getState() == IBV_QPS_ERR);
      // Soft-iWARP never completes a request that is posted after the failure.
      if (!device.is("siw")) {
        pair.client.post(sendOf());
        assertEquals(IBV_WC_WR_FLUSH_ERR, pair.client.outcome().getStatus());
      }
      if (device.has(DeviceAttribute.Capability.EMBEDDED)) {
        assertEquals(
            List.of(IBV_WC_RECV, IBV_WC_SEND), List.of(received.getOpcode(), sent.getOpcode()));
      }
    }
  }

  @OnEveryDevice
  void objectsOfDifferentDomainsDoNotCombine(Device device) throws Exception {
    try (Pair pair = new Pair(device)) {
      MemoryRegion foreign = pair.server.blank(8, LOCAL);
      assertFails(
          VerbsException.Kind.FOREIGN,
          "another protection domain",
          () -> pair.client.prepare(sendOf(whole(foreign))));
      assertFails(
          VerbsException.Kind.FOREIGN,
          "another protection domain",
          () -> pair.client.post(receiveInto(whole(foreign))));
      assertFails(
          VerbsException.Kind.FOREIGN,
          "another protection domain",
          () -> pair.client.domain.deregisterMemoryRegion(foreign));
      pair.exchange();
    }
  }

  @OnEveryDevice
  void aSharedQueueFeedsItsQueuePairsAndReportsItsLimit(Device device) throws Exception {
    try (Pair pair =
            new Pair(
                device,
                (domain, attribute) ->
                    attribute.setSharedReceiveQueue(domain.createSharedReceiveQueue(8, 1)));
        SharedReceiveQueue shared = pair.server.queuePair.getSharedReceiveQueue()) {
      MemoryRegion inbox = pair.server.blank(8, LOCAL);
      assertEquals(
          RefusedRequestException.Reason.SHARED_QUEUE,
          assertThrows(RefusedRequestException.class, () -> pair.server.expectMessage(8))
              .getReason());
      shared.preparePostReceive(Collections.nCopies(4, receiveInto(whole(inbox)))).executeOrThrow();
      shared.setLimit(3);
      assertEquals(3, shared.queryLimit());
      assertTrue(shared.getMaxWorkRequest() >= 8 && shared.getMaxSge() >= 1);
      for (int count = 0; count < 3; count++) {
        pair.client.run(sendOf(whole(pair.client.filled(pattern(8), LOCAL))));
        assertEquals(
            pair.server.queuePair.getQueuePairNum(), pair.server.success().getQueuePairNum());
      }
      assertArrayEquals(pattern(8), contents(inbox));
      AsyncEvent event = expectAsync(device.context(), it -> it.getSharedReceiveQueue() == shared);
      assertEquals(IBV_EVENT_SRQ_LIMIT_REACHED, event.getEventType());
    }
  }
}
