package consumer;

import io.ferroverbs.Ferroverbs;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;

/** Behaves as the manual's Rust program does: a server with no argument, and else its client. */
public final class Main {
  private static final String HOST = "127.0.0.1";

  private Main() {}

  public static void main(String[] arguments) throws IOException {
    Ferroverbs.ensureAvailable();
    try (Worker worker = Worker.open(new WorkerOptions().setDevice("shm0"))) {
      if (arguments.length == 0) {
        System.out.println(HOST + ":" + worker.listen(new InetSocketAddress(HOST, 0)).getPort());
        byte[] text = worker.receive(Worker.ANY_TAG).getBytes();
        System.out.println("received " + new String(text, StandardCharsets.UTF_8));
      } else {
        int port = Integer.parseInt(arguments[0].split(":")[1]);
        worker
            .connect(new InetSocketAddress(HOST, port))
            .send(0, "hello".getBytes(StandardCharsets.UTF_8));
      }
    }
  }
}
