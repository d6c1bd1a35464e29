package io.ferroverbs.examples;

import static io.ferroverbs.examples.Jvms.PATIENCE;
import static io.ferroverbs.examples.Jvms.require;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.security.SecureRandom;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.Set;
import java.util.SplittableRandom;

/** Runs a {@link BlockServer}, and a {@link BlockClient} in another process. */
public final class KeyValue {
  /** Other users can see a process's arguments, and not its environment. */
  private static final String SECRET_VARIABLE = "BLOCKS_SECRET";

  private static final String TENANT = "example";
  private static final int KEYS = 50;

  private KeyValue() {}

  /** Takes an address of this host, or else uses loopback. */
  public static void main(String[] arguments) throws InterruptedException {
    Jvms.play(KeyValue.class, arguments, KeyValue::serve, (server, number) -> use(server));
  }

  private static void serve(InetSocketAddress anyPort, Jvms clients) throws IOException {
    byte[] secret = new byte[32];
    new SecureRandom().nextBytes(secret);
    try (BlockServer server = new BlockServer(anyPort, secret, Set.of(TENANT), KEYS)) {
      clients.environment.put(SECRET_VARIABLE, HexFormat.of().formatHex(secret));
      clients.start(server.getAddress()).onExit().thenRun(server::stop);
      server.run();
      System.out.println("the server has stopped, with " + server.getCounters());
    }
  }

  private static void use(InetSocketAddress server) throws IOException {
    byte[] secret = HexFormat.of().parseHex(System.getenv(SECRET_VARIABLE));
    try (BlockClient stranger = new BlockClient(server, secret, "nobody", PATIENCE)) {
      stranger.get(0);
      require(false, "an unknown tenant was served");
    } catch (VerbsException denied) {
      System.out.println("an unknown tenant was told: " + denied.getMessage());
    }
    try (BlockClient store = new BlockClient(server, secret, TENANT, PATIENCE)) {
      long bytes = 0;
      for (int key = 0; key < KEYS; key++) {
        store.set(key, value(key));
        bytes += value(key).length;
      }
      store.cutConnection();
      for (int key = 0; key < KEYS; key++) {
        byte[] value = value(key);
        byte[] half = Arrays.copyOfRange(value, value.length / 2, value.length);
        require(Arrays.equals(value, store.get(key)), "a value has changed");
        require(
            Arrays.equals(half, store.read(key, value.length / 2, half.length)), "a part is wrong");
      }
      store.delete(1);
      require(store.get(1) == null && store.get(KEYS) == null, "an absent key has a value");
      System.out.printf(
          "%d values of %d bytes in all were set, read back on a new connection and verified%n",
          KEYS, bytes);
    }
  }

  /** The first is empty, and many are too long for one frame. */
  private static byte[] value(int key) {
    byte[] value = new byte[25 * key * key];
    new SplittableRandom(key).nextBytes(value);
    return value;
  }
}
