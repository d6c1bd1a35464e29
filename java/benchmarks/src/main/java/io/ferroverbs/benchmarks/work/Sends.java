package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.util.List;

/** Sends between direct buffers. The server answers on the connection that it was asked on. */
final class Sends extends Messenger {
  private static final int RECEIVES = 4;

  private final Side side;
  private final Links links;
  private final MemoryRegion from;
  private final MemoryRegion into;
  private final Payload outbox;
  private final Payload inbox;
  private final Unsignalled[] sends;
  private final PostReceiveMethod[] receives;
  private final boolean inTurn;
  private int current;

  /** Uses each connection once, and from then on all in turn or only the last. */
  Sends(Side side, boolean inTurn) throws Exception {
    this(side, inTurn, side.connections());
  }

  Sends(Side side, boolean inTurn, int connectNow) throws Exception {
    this(side, new Links(side), inTurn, connectNow);
  }

  Sends(Side side, Links links, boolean inTurn, int connectNow) throws Exception {
    this.side = side;
    this.inTurn = inTurn && !side.isServer();
    this.links = links;
    from = links.register(side.size());
    into = links.register(side.size());
    outbox = new Payload(Links.view(from), side.size()).fill();
    inbox = new Payload(Links.view(into), side.size());
    sends = new Unsignalled[side.connections()];
    receives = new PostReceiveMethod[side.connections()];
    for (int index = 0; index < connectNow; index++) {
      connect(index);
    }
  }

  /** Makes the connection of this number, and passes one message each way, checked whole. */
  void connect(int index) throws Exception {
    QueuePair queuePair = links.add();
    sends[index] = new Unsignalled(queuePair, links.request(IBV_WR_SEND, from, 0));
    receives[index] = queuePair.preparePostReceive(List.of(links.receive(index, into, 0)));
    for (int posted = 0; posted < RECEIVES; posted++) {
      receives[index].executeOrThrow();
    }
    current = index;
    if (side.isServer()) {
      echo();
    } else {
      post(index);
      Side.require(receive() == index, "a wrong number came back");
    }
    inbox.verify();
  }

  @Override
  void send(long number) throws IOException {
    if (inTurn && ++current == sends.length) {
      current = 0;
    }
    post(number);
  }

  private void post(long number) throws IOException {
    outbox.stamp(0, number);
    sends[current].post();
    receives[current].executeOrThrow();
  }

  @Override
  long receive() throws IOException {
    while (true) {
      for (int index = links.take() - 1; index >= 0; index--) {
        WorkCompletion completion = links.polled[index];
        if (completion.getOpcode() == WorkCompletion.Opcode.IBV_WC_RECV) {
          current = (int) completion.getWorkRequestId();
          return inbox.number(0);
        }
      }
    }
  }
}
