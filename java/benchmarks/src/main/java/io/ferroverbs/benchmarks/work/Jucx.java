package io.ferroverbs.benchmarks.work;

import static io.ferroverbs.benchmarks.work.Side.STOP;

import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import org.openucx.jucx.UcxUtils;
import org.openucx.jucx.ucp.UcpContext;
import org.openucx.jucx.ucp.UcpEndpoint;
import org.openucx.jucx.ucp.UcpEndpointParams;
import org.openucx.jucx.ucp.UcpParams;
import org.openucx.jucx.ucp.UcpRequest;
import org.openucx.jucx.ucp.UcpWorker;
import org.openucx.jucx.ucp.UcpWorkerParams;

/** Tagged messages through UCX's Java binding, with a worker that takes no lock. */
final class Jucx extends Messenger {
  private static final int WINDOW = 32;

  private final UcpWorker worker =
      new UcpContext(new UcpParams().requestTagFeature()).newWorker(new UcpWorkerParams());
  private final UcpEndpoint endpoint;
  private final int size;
  private final ByteBuffer outbox;
  private final ByteBuffer inbox;
  private final long from;
  private final long into;

  Jucx(Side side) throws Exception {
    size = side.size();
    outbox = ByteBuffer.allocateDirect(size);
    inbox = ByteBuffer.allocateDirect(size);
    from = UcxUtils.getAddress(outbox);
    into = UcxUtils.getAddress(inbox);
    byte[] own = new byte[worker.getAddress().remaining()];
    worker.getAddress().get(own);
    try (Socket socket = meet(side)) {
      DataOutputStream out = new DataOutputStream(socket.getOutputStream());
      out.writeInt(own.length);
      out.write(own);
      DataInputStream in = new DataInputStream(socket.getInputStream());
      byte[] theirs = in.readNBytes(in.readInt());
      ByteBuffer address = ByteBuffer.allocateDirect(theirs.length).put(theirs).flip();
      endpoint = worker.newEndpoint(new UcpEndpointParams().setUcpAddress(address));
    }
  }

  private static Socket meet(Side side) throws IOException {
    int port = side.address().getPort();
    if (!side.isServer()) {
      return new Socket(side.address().getAddress(), port);
    }
    try (ServerSocket listener = new ServerSocket(port, 1, side.address().getAddress())) {
      Side.listening();
      return listener.accept();
    }
  }

  private UcpRequest startSend() {
    return endpoint.sendTaggedNonBlocking(from, size, 0, null);
  }

  @Override
  void send(long number) throws Exception {
    outbox.putLong(0, number);
    worker.progressRequest(startSend());
  }

  @Override
  long receive() throws Exception {
    worker.progressRequest(worker.recvTaggedNonBlocking(into, size, 0, 0, null));
    return inbox.getLong(0);
  }

  void stream(Side side) throws Exception {
    for (boolean more = side.isServer(); more; ) {
      more = receive() != STOP;
    }
    if (side.isServer()) {
      send(STOP);
      return;
    }
    UcpRequest[] window = new UcpRequest[WINDOW];
    Pace.measure(
        WINDOW,
        () -> {
          for (int index = 0; index < WINDOW; index++) {
            window[index] = startSend();
          }
          for (UcpRequest request : window) {
            worker.progressRequest(request);
          }
        });
    exchange(STOP);
  }
}
