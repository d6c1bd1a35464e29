package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Layout;
import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.FutureTask;

/** The self-test of a worker. The server shows a region, names its port for verbs, and echoes. */
final class WorkerChecks {
  private static final long OFFER = 1;
  private static final long ECHO = 2;
  private static final long END = 3;
  private static final int LONGEST = 300_000;

  private final Peer server;
  private final Duration timeout;
  private final RemoteRegion shown;
  private final int verbsPort;

  WorkerChecks(Peer server, Duration timeout) throws IOException {
    this.server = server;
    this.timeout = timeout;
    byte[] offer = receive(server, OFFER, timeout).getBytes();
    if (offer.length != RemoteRegion.BYTES + Integer.BYTES) {
      throw new IOException(server + " is no selftest");
    }
    shown = RemoteRegion.fromBytes(Arrays.copyOf(offer, RemoteRegion.BYTES));
    verbsPort = ByteBuffer.wrap(offer).getInt(RemoteRegion.BYTES);
  }

  /** Serves the next client to its end, and names it. */
  static String serve(Worker worker, InetSocketAddress own, Duration timeout) throws IOException {
    try (Peer client = worker.accept();
        MemoryRegion region = worker.allocate(LONGEST);
        Connections<VerbsChecks> connections =
            new Connections<>(
                worker.getProtectionDomain().getContext(), timeout, VerbsChecks::new)) {
      RdmaServerEndpoint<VerbsChecks> listener =
          connections.listen(new InetSocketAddress(own.getAddress(), 0));
      new Thread(new FutureTask<>(() -> VerbsChecks.serve(listener))).start();
      int port = ((InetSocketAddress) listener.getConnectionId().getSourceAddress()).getPort();
      ByteBuffer offer = ByteBuffer.allocate(RemoteRegion.BYTES + Integer.BYTES);
      client.send(OFFER, offer.put(RemoteRegion.of(region).toBytes()).putInt(port).array());
      // The client checks the verbs meanwhile. A wait for it ends when it is lost.
      for (Message message = client.receive(Worker.ANY_TAG);
          message.getTag() == ECHO;
          message = client.receive(Worker.ANY_TAG)) {
        client.send(ECHO, message.getBytes(), timeout);
      }
      return Address.format(client.getAddress());
    }
  }

  int verbsPort() {
    return verbsPort;
  }

  String messages() throws IOException {
    for (int length : new int[] {0, 8, 60, 5_000, 70_000, LONGEST}) {
      byte[] sent = VerbsChecks.pattern(length);
      await(request().setMemory(sent).send(server, ECHO));
      VerbsChecks.requireSame(sent, receive(server, ECHO, timeout).getBytes());
    }
    return "six of up to " + LONGEST + " bytes have come back";
  }

  String putAndGet() throws IOException {
    byte[] sent = VerbsChecks.pattern(LONGEST);
    byte[] back = new byte[LONGEST];
    await(request().setMemory(sent).setRemote(shown).put(server));
    await(request().setMemory(back).setRemote(shown).get(server));
    VerbsChecks.requireSame(sent, back);

    byte[] column = new byte[1000];
    await(
        request()
            .setMemory(column)
            .setRemote(shown)
            .setRemoteLayout(Layout.strided(column.length, 1, 100))
            .get(server));
    byte[] expected = new byte[column.length];
    for (int row = 0; row < expected.length; row++) {
      expected[row] = sent[100 * row];
    }
    VerbsChecks.requireSame(expected, column);
    return LONGEST + " bytes, and a column of them";
  }

  String close() throws IOException {
    server.send(END, new byte[0], timeout);
    server.close();
    return "nothing was lost";
  }

  private Request request() {
    return server.getWorker().newRequest();
  }

  private void await(Request request) throws IOException {
    if (!request.await(timeout)) {
      throw silent(server, timeout);
    }
  }

  private static Message receive(Peer from, long tag, Duration timeout) throws IOException {
    Message message = from.receive(tag, timeout);
    if (message == null) {
      throw silent(from, timeout);
    }
    return message;
  }

  private static IOException silent(Peer peer, Duration timeout) {
    return new IOException(
        Address.format(peer.getAddress()) + " has been silent for " + timeout.toMillis() + " ms");
  }
}
