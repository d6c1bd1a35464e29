package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertFails;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static io.ferroverbs.tests.Workers.LONG;
import static io.ferroverbs.tests.Workers.SOON;
import static io.ferroverbs.tests.Workers.filled;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsException.Kind;
import io.ferroverbs.transfer.Claim;
import io.ferroverbs.transfer.Details;
import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Operation;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.SendMode;
import io.ferroverbs.transfer.Worker;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.Future;
import org.junit.jupiter.api.function.Executable;

/** The transfer layer's tagged messages. */
class MessageTest {
  @OnEveryDevice
  void messagesOfEveryLengthArriveWholeAndInOrder(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      int[] lengths = {LONG, 0, 1, 4096, 4097, 3};
      for (int length : lengths) {
        pair.request().setMemory(pattern(length)).setGroup(1).send(pair.toServer, length);
      }
      Future<Boolean> sent = inBackground(() -> pair.client.awaitGroup(1, SOON));
      for (int length : lengths) {
        Message message = pair.server.receive(Worker.ANY_TAG);
        assertEquals(length, message.getTag());
        assertEquals(pair.toClient, message.getPeer());
        assertArrayEquals(pattern(length), message.getBytes());
      }
      assertTrue(sent.get());
      assertNull(pair.server.receive(Worker.ANY_TAG, BRIEFLY));
    }
  }

  @OnEveryDevice
  void everyKindOfMemoryIsSentAndReceivedWithinItsBounds(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      for (int length : new int[] {9, LONG}) {
        byte[] bytes = pattern(length + 2);
        byte[] expected = bytes.clone();
        expected[0] = 0;
        expected[length + 1] = 0;
        ByteBuffer direct = ByteBuffer.allocateDirect(length + 2).put(bytes);
        for (Request send :
            List.of(
                pair.request().setMemory(bytes, 1, length),
                pair.request().setMemory(ByteBuffer.wrap(bytes).slice(1, length)),
                pair.request().setMemory(ByteBuffer.wrap(bytes, 1, length).asReadOnlyBuffer()),
                pair.request().setMemory(direct.asReadOnlyBuffer().position(1).limit(length + 1)),
                pair.request().setMemory(filled(pair.client, bytes), 1, length))) {
          byte[] array = new byte[length + 2];
          ByteBuffer buffer = ByteBuffer.allocateDirect(length + 2);
          MemoryRegion region = pair.server.allocate(length + 2);
          for (Request receive :
              List.of(
                  pair.server.newRequest().setMemory(array, 1, length),
                  pair.server.newRequest().setMemory(buffer.slice(1, length)),
                  pair.server.newRequest().setMemory(region, 1, length))) {
            receive.receive(pair.server, 5);
            send.send(pair.toServer, 5).await();
            assertEquals(length, receive.await().getLength());
          }
          assertArrayEquals(expected, array);
          assertEquals(ByteBuffer.wrap(expected), buffer);
          assertArrayEquals(expected, contents(region));
        }
      }
    }
  }

  @OnEveryDevice
  void aSynchronousSendWaitsForItsReceive(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request send =
          pair.request().setMemory(new byte[3]).send(pair.toServer, 8, SendMode.SYNCHRONOUS);
      assertFalse(send.await(BRIEFLY));
      assertThrows(IllegalStateException.class, () -> send.send(pair.toServer, 8));
      Details details = send.inspect();
      assertEquals(Operation.SEND, details.getOperation());
      assertEquals(Details.State.AWAITING_PEER, details.getState());
      assertEquals(pair.toServer, details.getPeer());
      assertEquals(8, details.getTag());
      assertTrue(details.hasMessage() && details.isOutstanding() && !details.holdsSpace());
      assertEquals(0b011, details.getMessageBits());
      assertEquals(SendMode.SYNCHRONOUS, details.getSendMode());
      assertNull(details.getLocalId());
      assertNull(details.getWindow());
      assertTrue(details.needsAcknowledgement());
      assertFalse(send.cancel());
      pair.toClient.receive(8);
      assertTrue(send.await(SOON));
    }
  }

  @OnEveryDevice
  void aBufferedSendReturnsAtOnceAndDetachingWaitsForIt(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      byte[] bytes = pattern(LONG);
      Request send = pair.request().setMemory(bytes);
      Executable buffered = () -> send.send(pair.toServer, 1, SendMode.BUFFERED).await();
      assertFails(Kind.NO_SPACE, "no space is attached", buffered);
      pair.client.attachSendSpace(LONG + 10);
      assertDoesNotThrow(buffered);
      assertEquals(0, send.inspect().getSpaceOffset());
      assertTrue(send.inspect().holdsSpace());
      Arrays.fill(bytes, (byte) 0);
      assertFails(Kind.NO_SPACE, "10 free", buffered);
      assertFalse(pair.client.detachSendSpace(BRIEFLY));
      Future<Message> received = inBackground(() -> pair.server.receive(1));
      pair.client.detachSendSpace();
      assertArrayEquals(pattern(LONG), received.get().getBytes());
    }
  }

  @OnEveryDevice
  void aMessageTooLongFailsItsReceiveAndReleasesItsSender(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      for (int length : new int[] {9, LONG}) {
        Request receive = pair.server.newRequest().setMemory(new byte[8]).receive(pair.toClient, 1);
        pair.toServer.send(1, pattern(length));
        assertFails(Kind.TRUNCATED, String.valueOf(length), receive::await);
        assertEquals(length, receive.getLength());
      }
    }
  }

  @OnEveryDevice
  void peekingLeavesAMessageAndClaimingKeepsItFromOthers(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      for (int length = 1; length <= 3; length++) {
        pair.toServer.send(4, pattern(length));
      }
      assertEquals(1, pair.server.peek(4, SOON).getLength());
      assertNull(pair.server.peek(5, Duration.ZERO));
      Claim first = pair.server.claim(Worker.ANY_TAG, SOON);
      pair.toClient.claim(4, SOON).close();
      assertArrayEquals(pattern(3), pair.server.receive(4).getBytes());
      assertArrayEquals(pattern(1), first.receive().getBytes());
      assertFails(Kind.CLOSED, "closed", first::receive);
    }
  }

  @OnEveryDevice
  void aCancelledReceiveTakesNothingAndCanStartAgain(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request receive = pair.request().setMemory(new byte[1]).receive(pair.client, 6);
      assertEquals(Details.State.WAITING, receive.inspect().getState());
      assertNull(receive.inspect().getPeer());
      assertTrue(receive.cancel());
      assertFails(Kind.CANCELLED, "cancelled", receive::await);
      pair.toClient.send(6, new byte[1]);
      assertEquals(pair.toServer, receive.receive(pair.client, 6).await().getPeer());
      assertFalse(receive.cancel());
    }
  }

  @OnEveryDevice
  void whatWasSentBeforeAPeerClosedIsStillReceived(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      Request unmatched = pair.server.newRequest().receive(pair.toClient, 2);
      pair.toServer.send(1, pattern(5));
      pair.toServer.close();
      assertFails(Kind.CONNECTION, "has ended", unmatched::await);
      assertNotNull(pair.toClient.getFailure());
      assertArrayEquals(pattern(5), pair.toClient.receive(1).getBytes());
      assertFails(Kind.CONNECTION, "has ended", () -> pair.toClient.receive(1));
    }
  }
}
