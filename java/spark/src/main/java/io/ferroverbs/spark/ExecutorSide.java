package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toMap;

import java.io.IOException;
import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.NetworkInterface;
import java.time.Duration;
import java.util.Comparator;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.SparkConf;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.network.util.MapConfigProvider;
import org.apache.spark.network.util.NettyUtils;
import org.apache.spark.network.util.TransportConf;
import org.apache.spark.storage.BlockManager;
import scala.Tuple2;

/** Starts an executor's server and fetcher, and hands Spark the client that uses the second. */
final class ExecutorSide implements ExecutorPlugin {
  private BlockServer server;
  private BlockFetcher fetcher;

  @Override
  public void init(PluginContext context, Map<String, String> fromDriver) {
    if (!DriverSide.ON.equals(fromDriver)) {
      return;
    }
    try {
      install(context, SparkEnv.get());
    } catch (Exception failure) {
      shutdown();
      throw new IllegalStateException("ferroverbs could not start: " + failure, failure);
    }
  }

  private void install(PluginContext context, SparkEnv spark) throws Exception {
    Settings settings = Settings.of(context.conf());
    TransportConf transport = transportOf(context.conf());
    Metrics metrics = new Metrics(context.metricRegistry());
    Directory directory = new Directory(context);
    Fallback fallback =
        new Fallback(spark.blockManager().blockStoreClient(), metrics, directory::warn);
    ShuffleClient.Route route;
    try {
      start(spark, settings, transport, metrics);
      warnOfLockedMemory(settings, directory);
      directory.join(server.contact());
      route = (executor, fetch) -> fetcher.submit(directory.find(executor), fetch);
    } catch (IOException | RuntimeException | LinkageError failure) {
      shutdown();
      directory.warn("could not start ferroverbs", failure);
      if (settings.isStrict()) {
        throw failure;
      }
      directory.joinWithoutServer();
      route = (executor, fetch) -> fetch.fail(failure);
    }
    BlockManager blocks = spark.blockManager();
    Internals.install(blocks, new ShuffleClient(route, fallback, settings, transport, metrics));
  }

  private void start(SparkEnv spark, Settings settings, TransportConf transport, Metrics metrics)
      throws IOException {
    String secret = spark.securityManager().getSecretKey();
    Terms terms =
        new Terms(
            settings,
            secret == null ? null : secret.getBytes(UTF_8),
            Duration.ofMillis(transport.connectionTimeoutMs()));
    BlockManager blocks = spark.blockManager();
    server = new BlockServer(terms, id -> Internals.locate(blocks, id), metrics);
    server.listen(addressOf(settings, blocks.blockManagerId().host()), transport.portMaxRetries());
    // Fetched blocks take the memory that they would without us, under the same limits.
    boolean isDirect = transport.preferDirectBufsForSharedByteBufAllocators();
    fetcher =
        new BlockFetcher(
            terms, server.domain(), NettyUtils.getSharedPooledByteBufAllocator(isDirect, false));
    metrics.gauge("registeredBytes", server::registeredBytes);
    LOG.info(
        "ferroverbs serves shuffle blocks on {} at {}",
        server.domain().getContext().getDeviceName(),
        server.contact().address());
  }

  private void warnOfLockedMemory(Settings settings, Directory directory) throws IOException {
    if (Slots.mostOn(server.domain()) < settings.memory()) {
      long needed = Slots.SHARE_OF_LIMIT * settings.memory() >> 20;
      directory.warn(
          "serves blocks slowly",
          new IOException("its limit on locked memory is under " + needed + " MiB: see ulimit -l"));
    }
  }

  private static TransportConf transportOf(SparkConf conf) {
    Map<String, String> all = Stream.of(conf.getAll()).collect(toMap(Tuple2::_1, Tuple2::_2));
    return new TransportConf("shuffle", new MapConfigProvider(all));
  }

  private static InetAddress addressOf(Settings settings, String host) throws IOException {
    String name = settings.networkInterface();
    if (name.isEmpty()) {
      return InetAddress.getByName(host);
    }
    String problem = Settings.PREFIX + "interface is " + name + ", which has no address on " + host;
    InetAddress found =
        NetworkInterface.networkInterfaces()
            .filter(it -> it.getName().equals(name))
            .flatMap(NetworkInterface::inetAddresses)
            .filter(it -> !it.isLinkLocalAddress())
            .min(Comparator.comparing(it -> it instanceof Inet6Address))
            .orElseThrow(() -> new IOException(problem));
    // Its scope means nothing on another host.
    return InetAddress.getByAddress(found.getAddress());
  }

  @Override
  public void shutdown() {
    if (fetcher != null) {
      fetcher.close();
    }
    if (server != null) {
      server.close();
    }
  }
}
