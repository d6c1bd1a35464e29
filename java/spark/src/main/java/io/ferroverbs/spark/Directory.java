package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import org.apache.spark.api.plugin.PluginContext;

/**
 * What an executor knows of the others. Each question to the {@link Registry} brings all who have
 * joined since the last, so the driver is not asked once for each pair.
 */
final class Directory {
  private final PluginContext context;
  private final Map<String, Optional<Contact>> known = new ConcurrentHashMap<>();
  private final Lock asking = new ReentrantLock();
  private String latest = "0";

  Directory(PluginContext context) {
    this.context = context;
  }

  void join(Contact own) throws Exception {
    String ip = own.address().getAddress().getHostAddress();
    String port = Integer.toString(own.address().getPort());
    String token = Long.toString(own.token());
    context.ask(new String[] {Registry.JOIN, context.executorID(), ip, port, token});
  }

  void joinWithoutServer() throws Exception {
    context.ask(new String[] {Registry.JOIN, context.executorID()});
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
      }
      for (Object entry : (List<?>) context.ask(new String[] {Registry.LIST, latest})) {
        String[] join = (String[]) entry;
        known.put(join[1], join.length == 2 ? Optional.empty() : Optional.of(contactOf(join)));
        latest = join[0];
      }
    } finally {
      asking.unlock();
    }
  }

  private static Contact contactOf(String[] join) {
    return new Contact(
        new InetSocketAddress(join[2], Integer.parseInt(join[3])), Long.parseLong(join[4]));
  }
}
