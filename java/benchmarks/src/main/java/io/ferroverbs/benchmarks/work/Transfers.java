package io.ferroverbs.benchmarks.work;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.nio.ByteBuffer;

/** Passes numbers through the transfer layer, with requests that are used again. */
abstract class Transfers extends Messenger {
  private static final long TAG = 1;

  final Worker worker = Worker.open();
  final MemoryRegion into = worker.allocate(Long.BYTES);
  final ByteBuffer inbox = Links.view(into);
  final ByteBuffer outbox;
  final Request outgoing;
  final Peer peer;

  Transfers(Side side) throws IOException {
    MemoryRegion from = worker.allocate(Long.BYTES);
    outbox = Links.view(from);
    outgoing = worker.newRequest().setMemory(from);
    if (side.isServer()) {
      worker.listen(side.address());
      Side.listening();
    }
    peer = side.isServer() ? worker.accept() : worker.connect(side.address());
  }

  static final class Messages extends Transfers {
    private final Request incoming = worker.newRequest().setMemory(into);

    Messages(Side side) throws IOException {
      super(side);
    }

    @Override
    void send(long number) throws IOException {
      outbox.putLong(0, number);
      outgoing.send(peer, TAG).await();
    }

    @Override
    long receive() throws IOException {
      incoming.receive(peer, TAG).await();
      return inbox.getLong(0);
    }
  }

  static final class Puts extends Transfers {
    private final Notice[] notices = new Notice[1];

    Puts(Side side) throws IOException {
      super(side);
      peer.send(TAG, RemoteRegion.of(into).toBytes());
      outgoing.setRemote(RemoteRegion.fromBytes(peer.receive(TAG).getBytes()));
    }

    @Override
    void send(long number) throws IOException {
      outbox.putLong(0, number);
      outgoing.setRemoteId(number).put(peer).await();
    }

    @Override
    long receive() throws IOException {
      for (int count = 0; count == 0; ) {
        count = peer.probe(notices);
      }
      Side.require(notices[0].getId() == inbox.getLong(0), "an id came before its bytes");
      return inbox.getLong(0);
    }
  }
}
