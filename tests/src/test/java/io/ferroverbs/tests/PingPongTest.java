package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_RTR;
import static com.ibm.net.rdma.jverbs.verbs.QueuePair.State.IBV_QPS_RTS;
import static com.ibm.net.rdma.jverbs.verbs.WorkCompletion.Opcode.IBV_WC_RECV;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.nextOn;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.verbs.AddressAttribute;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Collections;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Plays the client of rdma-core's two ping-pong programs, which swap their addresses over TCP. */
@Tag("kernel")
class PingPongTest {
  private static final int ROUNDS = 50;
  private static final int SIZE = 1024;
  private static final int ROUTING_HEADER = 40;
  private static final int QUEUE_KEY = 0x11111111;
  private static final int PSN = 0x1234;

  @ParameterizedTest
  @ValueSource(strings = {"rc", "ud"})
  void completesAgainstIbvPingPong(String service) throws Exception {
    boolean reliable = service.equals("rc");
    int port = reliable ? 20_811 : 20_812;
    Device device = Device.of("rxe0", System.getenv("RXE_ADDR"));
    AddressAttribute own = device.ownAddress();
    ProtectionDomain domain = device.context().allocProtectionDomain();
    CompletionQueue queue = device.context().createCompletionQueue(null, 2 * ROUNDS, 0);
    QueuePairInitAttribute attribute = completingOn(queue);
    attribute.setQueuePairType(reliable ? QueuePair.Type.IBV_QPT_RC : QueuePair.Type.IBV_QPT_UD);
    try (QueuePair queuePair = domain.createQueuePair(attribute);
        Child peer =
            Child.of(
                "ibv_" + service + "_pingpong",
                "-d",
                "rxe0",
                "-g",
                own.getSourceGidIndex(),
                "-p",
                port,
                "-n",
                ROUNDS,
                "-s",
                SIZE)) {
      queuePair.modify(
          reliable
              ? QueuePairAttribute.toInit(1, 0)
              : QueuePairAttribute.toDatagramInit(1, QUEUE_KEY));
      ReceiveWorkRequest receive =
          receiveInto(whole(domain.allocateMemoryRegion(SIZE + ROUTING_HEADER, LOCAL)));
      queuePair.preparePostReceive(Collections.nCopies(ROUNDS, receive)).executeOrThrow();

      String[] answer =
          swapAddresses(
              device.port(port),
              "%04x:%06x:%06x:%s\0"
                  .formatted(
                      own.getLid(),
                      queuePair.getQueuePairNum(),
                      PSN,
                      HexFormat.of().formatHex(own.getDestinationGid())));
      AddressAttribute way =
          new AddressAttribute(1, Integer.parseInt(answer[0], 16))
              .setGlobalRoute(HexFormat.of().parseHex(answer[3]), own.getSourceGidIndex());
      int number = Integer.parseInt(answer[1], 16);
      SendWorkRequest ping = sendOf(whole(domain.allocateMemoryRegion(SIZE, LOCAL)));
      if (reliable) {
        queuePair.modify(
            QueuePairAttribute.toReadyToReceive(way, number, Integer.parseInt(answer[2], 16)));
        queuePair.modify(QueuePairAttribute.toReadyToSend(PSN));
      } else {
        queuePair.modify(QueuePairAttribute.toState(IBV_QPS_RTR));
        queuePair.modify(QueuePairAttribute.toState(IBV_QPS_RTS).setSendPsn(PSN));
        ping.setDestination(domain.createAddressHandle(way), number, QUEUE_KEY);
      }

      PostSendMethod send = queuePair.preparePostSend(List.of(ping));
      for (int round = 0; round < ROUNDS; round++) {
        send.executeOrThrow();
        for (WorkCompletion completion : List.of(nextOn(queue), nextOn(queue))) {
          completion.check();
          if (completion.getOpcode() == IBV_WC_RECV) {
            assertEquals(reliable ? SIZE : SIZE + ROUTING_HEADER, completion.getByteLength());
          }
        }
      }
      assertMentions(ROUNDS + " iters in", peer.finish(0));
    }
  }

  /** Returns the peer's LID, queue pair number, PSN and GID, in hexadecimal. */
  private static String[] swapAddresses(InetSocketAddress server, String own) throws Exception {
    for (int attempt = 0; ; attempt++) {
      try (Socket socket = new Socket(server.getAddress(), server.getPort())) {
        socket.getOutputStream().write(own.getBytes(StandardCharsets.US_ASCII));
        byte[] answer = socket.getInputStream().readNBytes(own.length());
        socket.getOutputStream().write("done\0".getBytes(StandardCharsets.US_ASCII));
        return new String(answer, StandardCharsets.US_ASCII).trim().split(":");
      } catch (java.net.ConnectException notYet) {
        assertTrue(attempt < 100, notYet.toString());
        Thread.sleep(MOMENT);
      }
    }
  }
}
