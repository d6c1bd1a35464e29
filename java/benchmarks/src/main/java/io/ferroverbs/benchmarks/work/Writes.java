package io.ferroverbs.benchmarks.work;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import java.io.IOException;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Each side writes to the other's board, and watches its own. */
final class Writes extends Messenger {
  private static final VarHandle WORD =
      MethodHandles.byteBufferViewVarHandle(long[].class, ByteOrder.nativeOrder());

  private final Links links;
  private final ByteBuffer outbox;
  private final ByteBuffer board;
  private final Unsignalled write;
  private long seen;

  Writes(Side side) throws IOException {
    links = new Links(side);
    MemoryRegion from = links.register(Long.BYTES);
    outbox = Links.view(from);
    board = Links.view(links.board);
    write = new Unsignalled(links.add(), links.request(IBV_WR_RDMA_WRITE, from, 0));
  }

  @Override
  void send(long number) throws IOException {
    outbox.putLong(0, number);
    if (write.post()) {
      links.take();
    }
  }

  @Override
  long receive() {
    long number;
    do {
      number = (long) WORD.getAcquire(board, 0);
    } while (number == seen);
    seen = number;
    return number;
  }
}
