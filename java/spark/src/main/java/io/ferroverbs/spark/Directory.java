package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.spark.api.plugin.PluginContext;

/**
 * What an executor knows of the others. Each question to the {@link Registry} brings all who have
 * joined since the last, so the driver is not asked once for each pair.
 */
final class Directory {
  /** For so long after a timeout, a question would only make another task wait as long. */
  private static final Duration PAUSE = Duration.ofSeconds(10);

  private final PluginContext context;
  private final Map<String, Optional<Contact>> known = new ConcurrentHashMap<>();
  private final Lock asking = new ReentrantLock();
  private String latest = "0";
  private IOException silence;
  private long silentAt;

  Directory(PluginContext context) {
    this.context = context;
  }

  /** This waits for no answer: the driver takes it before any question that it could matter to. */
  void join(Contact own) throws IOException {
    String ip = own.address().getAddress().getHostAddress();
    String port = Integer.toString(own.address().getPort());
    String token = Long.toString(own.token());
    context.send(new String[] {Registry.JOIN, context.executorID(), ip, port, token});
  }

  void joinWithoutServer() throws IOException {
    context.send(new String[] {Registry.JOIN, context.executorID()});
  }

  /** Logs it here, and has the driver log the first cause of each kind of trouble. */
  void warn(String trouble, Throwable cause) {
    LOG.warn("This executor {}", trouble, cause);
    try {
      context.send(new String[] {Registry.WARN, context.executorID(), trouble, cause.toString()});
    } catch (IOException | RuntimeException failure) {
      LOG.debug("the driver was not told", failure);
    }
  }

  Contact find(String executor) throws Exception {
    if (!known.containsKey(executor)) {
      refresh(executor);
    }
    return known
        .getOrDefault(executor, Optional.empty())
        .orElseThrow(
            () -> new IOException("executor " + executor + " has gone, or has no ferroverbs"));
  }

  private void refresh(String wanted) throws Exception {
    asking.lockInterruptibly();
    try {
      if (known.containsKey(wanted)) {
        return;
      } else if (silence != null && System.nanoTime() - silentAt < PAUSE.toNanos()) {
        throw silence;
      }
      for (Object entry : (List<?>) context.ask(new String[] {Registry.LIST, latest})) {
        String[] join = (String[]) entry;
        known.put(join[1], join.length == 2 ? Optional.empty() : Optional.of(contactOf(join)));
        latest = join[0];
      }
    } catch (TimeoutException timeout) {
      silence = new IOException("the driver has not said where the executors are", timeout);
      silentAt = System.nanoTime();
      throw silence;
    } finally {
      asking.unlock();
    }
  }

  private static Contact contactOf(String[] join) {
    return new Contact(
        new InetSocketAddress(join[2], Integer.parseInt(join[3])), Long.parseLong(join[4]));
  }
}
