package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.codahale.metrics.MetricRegistry;
import io.ferroverbs.transfer.Worker;
import io.netty.buffer.UnpooledByteBufAllocator;
import java.io.DataOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Callable;
import org.apache.spark.SparkConf;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.TransportConf;

/** A server with shuffle files, and fetchers, in this process. */
final class Rig implements AutoCloseable {
  static final TransportConf TRANSPORT =
      new TransportConf(
          "shuffle", new MapConfigProvider(Map.of("spark.shuffle.io.retryWait", "0s")));

  final Terms terms;
  final Metrics metrics = new Metrics(new MetricRegistry());
  final BlockServer server;
  final Contact contact;
  final Path folder = Files.createTempDirectory("shuffle");

  /** What each block should hold. */
  final Map<String, byte[]> blocks = new HashMap<>();

  private final UnpooledByteBufAllocator allocator = new UnpooledByteBufAllocator(true);
  private final Deque<EventLoop> loops = new ArrayDeque<>();

  Rig(String device) throws IOException {
    this(terms(device, null, Duration.ofMinutes(1)));
  }

  /** The namespace has no other host, and each loopback address makes a connection of its own. */
  Rig(Terms terms) throws IOException {
    this(terms, "0.0.0.0");
  }

  Rig(Terms terms, String ip) throws IOException {
    this.terms = terms;
    server = new BlockServer(terms, this::pathsOf, metrics);
    loops.push(server);
    server.listen(InetAddress.getByName(ip), 0);
    contact = contactAt(ip.replace("0.0.0.0", "127.0.0.1"));
  }

  static Terms terms(String device, String secret, Duration patience) {
    SparkConf conf = new SparkConf(false);
    conf.set("spark.ferroverbs.device", device).set("spark.ferroverbs.memory", "8m");
    return new Terms(Settings.of(conf), secret == null ? null : secret.getBytes(), patience);
  }

  static void await(String what, Callable<Boolean> condition) throws Exception {
    for (int tries = 0; !condition.call(); tries++) {
      assertTrue(tries < 3000, what);
      Thread.sleep(10);
    }
  }

  Contact contactAt(String ip) {
    Contact own = server.contact();
    return new Contact(new InetSocketAddress(ip, own.address().getPort()), own.token());
  }

  MapOutput.Paths pathsOf(MapOutput.Id id) {
    String name = id.shuffle() + "_" + id.map();
    return new MapOutput.Paths(folder.resolve(name + ".index"), folder.resolve(name + ".data"));
  }

  /** Writes an output of shuffle 0, and returns the names of its blocks. */
  String[] write(long map, int... sizes) throws IOException {
    MapOutput.Paths paths = pathsOf(new MapOutput.Id(0, map));
    String[] names = new String[sizes.length];
    try (DataOutputStream index = new DataOutputStream(Files.newOutputStream(paths.index()));
        OutputStream data = Files.newOutputStream(paths.data())) {
      long offset = 0;
      for (int reducer = 0; reducer < sizes.length; reducer++) {
        names[reducer] = "shuffle_0_" + map + "_" + reducer;
        byte[] block = new byte[sizes[reducer]];
        new Random(names[reducer].hashCode()).nextBytes(block);
        blocks.put(names[reducer], block);
        index.writeLong(offset);
        data.write(block);
        offset += block.length;
      }
      index.writeLong(offset);
    }
    return names;
  }

  BlockFetcher fetcher() throws IOException {
    return fetcher(terms);
  }

  BlockFetcher fetcher(Terms own) throws IOException {
    var domain = server.domain().getContext().allocProtectionDomain();
    BlockFetcher fetcher = new BlockFetcher(own, domain, allocator);
    loops.push(fetcher);
    return fetcher;
  }

  /** A client that does only what the test has it do. */
  Worker bareClient() throws IOException {
    return Worker.open(
        terms.options().setIntroduction(new byte[] {Wire.VERSION}).setProgressThread(true));
  }

  Arrivals fetch(BlockFetcher fetcher, Contact from, String... names) {
    Arrivals arrivals = new Arrivals(names);
    fetcher.submit(from, new Fetch(names, Sink.InMemory::new, arrivals, arrivals::fail, metrics));
    return arrivals;
  }

  /** The client that Spark would be given. */
  ShuffleClient client(Fallback fallback, boolean isStrict) throws IOException {
    BlockFetcher fetcher = fetcher();
    Settings settings =
        Settings.of(new SparkConf(false).set("spark.ferroverbs.strict", "" + isStrict));
    return new ShuffleClient(
        (executor, fetch) -> fetcher.submit(contact, fetch),
        fallback,
        settings,
        TRANSPORT,
        metrics);
  }

  static Arrivals fetch(ShuffleClient client, DownloadFileManager files, String... names) {
    Arrivals arrivals = new Arrivals(names);
    client.fetchBlocks("127.0.0.1", 1, "7", names, arrivals, files);
    return arrivals;
  }

  @Override
  public void close() {
    loops.forEach(EventLoop::close);
    assertEquals(0, allocator.metric().usedDirectMemory(), "bytes of chunks were never released");
  }
}
