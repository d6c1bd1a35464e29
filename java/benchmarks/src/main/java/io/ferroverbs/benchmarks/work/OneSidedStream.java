package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;

import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.util.Collections;
import java.util.List;

/** Writes the client's board to the server's, or reads that, again and again. The server polls. */
final class OneSidedStream {
  private static final int LONGEST_LIST = 32;
  private static final int LIST_BYTES = 256 << 10;
  private static final int LISTS_IN_FLIGHT = 4;

  private final Links links;
  private int inFlight;

  private OneSidedStream(Side side) throws IOException {
    links = new Links(side);
  }

  static void measure(Side side, boolean writes) throws Exception {
    OneSidedStream stream = new OneSidedStream(side);
    Links links = stream.links;
    Payload board = new Payload(Links.view(links.board), side.size());
    if (side.isServer() != writes) {
      board.fill().stamp(0, side.size());
    }
    QueuePair queuePair = links.add();
    if (side.isServer()) {
      queuePair.preparePostReceive(List.of(links.receive(0, links.board, 0))).executeOrThrow();
      stream.inFlight = 1;
    } else {
      int length = Math.max(1, Math.min(LONGEST_LIST, LIST_BYTES / side.size()));
      SendWorkRequest request =
          links.request(writes ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, links.board, 0);
      PostSendMethod list = queuePair.preparePostSend(Collections.nCopies(length, request));
      list.setSendFlags(length - 1, SendWorkRequest.IBV_SEND_SIGNALED);
      Pace.measure(length, () -> stream.post(list));

      SendWorkRequest goodbye = new SendWorkRequest();
      goodbye.setOpcode(IBV_WR_SEND);
      goodbye.setSendFlags(SendWorkRequest.IBV_SEND_SIGNALED | SendWorkRequest.IBV_SEND_FENCE);
      stream.post(queuePair.preparePostSend(List.of(goodbye)));
    }
    stream.drainTo(0);
    Side.require(board.number(0) == side.size(), "the bytes have not arrived");
    board.verify();
  }

  private void post(PostSendMethod list) throws IOException {
    drainTo(LISTS_IN_FLIGHT - 1);
    list.executeOrThrow();
    inFlight++;
  }

  private void drainTo(int lists) throws IOException {
    while (inFlight > lists) {
      inFlight -= links.take();
    }
  }
}
