package io.ferroverbs.examples;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.MessageDigest;

/** The demo's second JVM. It prints its port, and serves one client. */
final class DemoServer {
  static final String LISTENING = "listening on port ";

  private static final int PATIENCE = 600_000;

  private DemoServer() {}

  static void serve(InetSocketAddress address) throws IOException {
    try (DemoEndpoint.Group group = new DemoEndpoint.Group()) {
      RdmaServerEndpoint<DemoEndpoint> listener = group.createServerEndpoint().bind(address, 0);
      System.out.println(LISTENING + listener.getConnectionId().getSourcePort());
      DemoEndpoint client = listener.accept(PATIENCE);
      if (client == null) {
        throw new IOException("no client came");
      }
      serve(client);
    }
  }

  /** An empty message ends the pings, and another the file. */
  private static void serve(DemoEndpoint client) throws IOException {
    for (int length; (length = client.awaitMessage()) > 0; ) {
      client.send(length);
    }
    MessageDigest written = DemoEndpoint.newDigest();
    MessageDigest sent = DemoEndpoint.newDigest();
    for (int length; (length = client.awaitMessage()) > 0; ) {
      written.update(client.board.slice(0, length));
      sent.update(client.inbox.slice(0, length));
      client.send(0);
    }
    client.outbox.clear().put(written.digest()).put(sent.digest());
    client.send(client.outbox.position());
    client.awaitDisconnect();
  }
}
