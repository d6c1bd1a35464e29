package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;

import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.util.List;

/**
 * Moves one board to the other a single time, so that no byte is cached. As in the demo, each
 * request is for 1 MiB and is waited for.
 */
final class SinglePass {
  private static final int CHUNK = 1 << 20;

  private SinglePass() {}

  static void measure(Side side, SendWorkRequest.Opcode opcode) throws IOException {
    Links links = new Links(side);
    Payload board = new Payload(Links.view(links.board), side.size());
    if (side.isServer() == (opcode == IBV_WR_RDMA_READ)) {
      board.fill();
    } else {
      board.clear();
    }
    QueuePair queuePair = links.add();
    int chunks = side.size() / CHUNK;
    if (side.isServer()) {
      serve(links, queuePair, opcode == IBV_WR_SEND ? chunks : 0);
    } else {
      SendWorkRequest request = links.request(opcode, links.board, 0);
      PostSendMethod post =
          queuePair.preparePostSend(List.of(request)).setSendFlags(0, IBV_SEND_SIGNALED);
      // The server is at work once it has taken an empty message.
      finish(links, post.setOpcode(0, IBV_WR_SEND).setLength(0, 0, 0));
      post.setOpcode(0, opcode).setLength(0, 0, CHUNK);
      System.out.println("warming up");
      long start = System.nanoTime();
      for (long at = 0; at < side.size(); at += CHUNK) {
        post.setAddress(0, 0, links.board.getAddress() + at);
        finish(links, post.setRemoteAddress(0, request.getRdma().getRemoteAddress() + at));
      }
      long nanos = System.nanoTime() - start;
      finish(links, post.setOpcode(0, IBV_WR_SEND).setLength(0, 0, 0));
      System.out.println("ns=" + nanos);
    }
    board.verify();
  }

  /** Takes so many chunks, between two empty messages. */
  private static void serve(Links links, QueuePair queuePair, int chunks) throws IOException {
    PostReceiveMethod post =
        queuePair.preparePostReceive(List.of(links.receive(0, links.board, 0)));
    post.setLength(0, 0, CHUNK).executeOrThrow();
    for (int chunk = 0; chunk < chunks; chunk++) {
      post.setAddress(0, 0, links.board.getAddress() + (long) chunk * CHUNK).executeOrThrow();
    }
    post.executeOrThrow();
    for (int left = chunks + 2; left > 0; ) {
      left -= links.take();
    }
  }

  private static void finish(Links links, PostSendMethod post) throws IOException {
    post.executeOrThrow();
    while (links.take() == 0) {
      Thread.onSpinWait();
    }
  }
}
