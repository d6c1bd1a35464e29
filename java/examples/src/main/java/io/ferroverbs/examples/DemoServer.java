package io.ferroverbs.examples;

import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.MessageDigest;

/** The demo's second JVM. It prints its port, and serves one client. */
public final class DemoServer {
  private DemoServer() {}

  /** Takes the address to listen on. */
  public static void main(String[] arguments) {
    try (DemoEndpoint.Group group = new DemoEndpoint.Group()) {
      RdmaServerEndpoint<DemoEndpoint> listener =
          group.createServerEndpoint().bind(new InetSocketAddress(arguments[0], 0), 0);
      System.out.println(listener.getConnectionId().getSourcePort());
      DemoEndpoint client = listener.accept(60_000);
      if (client == null) {
        throw new IOException("no client came");
      }
      serve(client);
    } catch (IOException | IllegalArgumentException failure) {
      System.err.println("demo server: " + failure.getMessage());
      System.exit(1);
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
