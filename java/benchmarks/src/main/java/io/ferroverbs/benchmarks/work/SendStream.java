package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static io.ferroverbs.benchmarks.work.Side.STOP;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.util.List;
import java.util.stream.IntStream;

/** Lists of sends between direct buffers, as fast as they go. The last of each is signalled. */
final class SendStream {
  private static final int LONGEST_LIST = 32;
  private static final int BYTES_IN_FLIGHT = 1 << 20;

  private final Links links;
  private final Payload payload;
  private final int listLength;
  private final int slots;
  private final PostSendMethod[] sends;
  private final PostReceiveMethod[] receives;
  private long next;
  private int listsInFlight;

  private SendStream(Side side) throws IOException {
    links = new Links(side);
    slots = Math.max(4, Math.min(Links.DEPTH, BYTES_IN_FLIGHT / side.size()));
    listLength = Math.min(LONGEST_LIST, slots / 4);
    MemoryRegion memory = links.register(slots * side.size());
    payload = new Payload(Links.view(memory), side.size());
    QueuePair queuePair = links.add();
    sends = new PostSendMethod[slots / listLength];
    receives = new PostReceiveMethod[sends.length];
    for (int list = 0; list < sends.length; list++) {
      IntStream own = IntStream.range(list * listLength, (list + 1) * listLength);
      if (side.isServer()) {
        receives[list] =
            queuePair
                .preparePostReceive(own.mapToObj(slot -> links.receive(0, memory, slot)).toList())
                .executeOrThrow();
      } else {
        List<SendWorkRequest> requests =
            own.mapToObj(slot -> links.request(IBV_WR_SEND, memory, slot)).toList();
        requests.get(listLength - 1).setSendFlags(SendWorkRequest.IBV_SEND_SIGNALED);
        sends[list] = queuePair.preparePostSend(requests);
      }
    }
  }

  static void measure(Side side) throws Exception {
    Side.require(Integer.bitCount(side.size()) == 1, "the size must be a power of two");
    SendStream stream = new SendStream(side);
    if (side.isServer()) {
      for (boolean more = true; more; ) {
        more = stream.receive();
      }
      stream.payload.verify();
    } else {
      stream.payload.fill();
      Pace.measure(stream.listLength, () -> stream.sendList(false));
      stream.sendList(true);
      stream.drainTo(0);
    }
  }

  private void sendList(boolean last) throws IOException {
    drainTo(sends.length - 1);
    int first = (int) next & slots - 1;
    for (int slot = first; slot < first + listLength; slot++, next++) {
      payload.stamp(slot, last && slot == first + listLength - 1 ? STOP : next);
    }
    sends[first / listLength].executeOrThrow();
    listsInFlight++;
  }

  private void drainTo(int lists) throws IOException {
    while (listsInFlight > lists) {
      listsInFlight -= links.take();
    }
  }

  /** Returns whether more will come. */
  private boolean receive() throws IOException {
    for (int count = links.take(); count > 0; count--, next++) {
      int slot = (int) next & slots - 1;
      long number = payload.number(slot);
      if (number != next) {
        Side.require(number == STOP, "a message is out of order");
        return false;
      } else if ((slot + 1 & listLength - 1) == 0) {
        receives[slot / listLength].executeOrThrow();
      }
    }
    return true;
  }
}
