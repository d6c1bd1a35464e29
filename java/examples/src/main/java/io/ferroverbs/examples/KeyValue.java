package io.ferroverbs.examples;

import static io.ferroverbs.examples.Jvms.PATIENCE;
import static io.ferroverbs.examples.Jvms.inTime;
import static io.ferroverbs.examples.Jvms.require;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.SplittableRandom;

/**
 * A key-value server and its client. A request's tag says what it asks. The server puts a value
 * straight into the client's memory, and the put's remote id is the value's length.
 */
public final class KeyValue {
  /** Its body is the key's length, the key and the value. */
  private static final long SET = 1;

  /** Its body is where the value is to go, and the key. */
  private static final long GET = 2;

  private static final long STOP = 3;
  private static final long ABSENT = -1;
  private static final int KEYS = 200;

  private final Peer server;
  private final MemoryRegion answer;

  private KeyValue(Peer server) throws IOException {
    this.server = server;
    answer = server.getWorker().allocate(value(KEYS).length);
  }

  /** Takes an address of this host, or else uses loopback. */
  public static void main(String[] arguments) throws InterruptedException {
    Jvms.play(KeyValue.class, arguments, KeyValue::serve, (server, number) -> use(server));
  }

  private static void serve(InetSocketAddress anyPort, Jvms clients) throws IOException {
    Map<ByteBuffer, ByteBuffer> store = new HashMap<>();
    try (Worker worker = Worker.open()) {
      clients.start(worker.listen(anyPort));
      while (true) {
        Message request = inTime(worker.receive(Worker.ANY_TAG, PATIENCE));
        ByteBuffer body = ByteBuffer.wrap(request.getBytes());
        if (request.getTag() == SET) {
          ByteBuffer key = body.slice(Integer.BYTES, body.getInt());
          store.put(key, body.position(Integer.BYTES + key.remaining()));
        } else if (request.getTag() == GET) {
          byte[] where = new byte[RemoteRegion.BYTES];
          ByteBuffer value = store.get(body.get(where));
          Request reply = worker.newRequest().setRemoteId(ABSENT);
          if (value != null) {
            reply
                .setMemory(value)
                .setRemote(RemoteRegion.fromBytes(where))
                .setRemoteId(value.remaining());
          }
          reply.put(request.getPeer());
        } else {
          return;
        }
      }
    }
  }

  private void set(String key, byte[] value) throws IOException {
    byte[] name = key.getBytes(UTF_8);
    ByteBuffer body = ByteBuffer.allocate(Integer.BYTES + name.length + value.length);
    server.send(SET, body.putInt(name.length).put(name).put(value).array());
  }

  /** Returns null if the key has no value. */
  private byte[] get(String key) throws IOException {
    byte[] name = key.getBytes(UTF_8);
    ByteBuffer body = ByteBuffer.allocate(RemoteRegion.BYTES + name.length);
    server.send(GET, body.put(RemoteRegion.of(answer).toBytes()).put(name).array());
    long length = server.probe().getId();
    if (length == ABSENT) {
      return null;
    }
    byte[] value = new byte[(int) length];
    answer.getBuffer().get(value);
    return value;
  }

  private static void use(InetSocketAddress server) throws IOException {
    try (Worker worker = Worker.open()) {
      KeyValue store = new KeyValue(worker.connect(server));
      long bytes = 0;
      for (int index = 0; index < KEYS; index++) {
        store.set("key " + index, value(index));
        bytes += value(index).length;
      }
      for (int index = 0; index < KEYS; index++) {
        require(Arrays.equals(value(index), store.get("key " + index)), "a value has changed");
      }
      require(store.get("no such key") == null, "a key that was never set has a value");
      store.server.send(STOP, new byte[0]);
      System.out.printf(
          "%d values of %d bytes in all were set, read back and verified%n", KEYS, bytes);
    }
  }

  /** The first is empty, and most are too long for one frame. */
  private static byte[] value(int index) {
    byte[] value = new byte[index * index];
    new SplittableRandom(index).nextBytes(value);
    return value;
  }
}
