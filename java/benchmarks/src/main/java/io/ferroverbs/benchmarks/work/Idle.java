package io.ferroverbs.benchmarks.work;

import com.sun.management.OperatingSystemMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;

/** What connections cost once they have carried traffic and gone quiet. */
final class Idle {
  private static final long SETTLE_MILLIS = 1000;
  private static final long WATCH_MILLIS = 2000;

  /** Makes a connection, and has it carry its traffic. */
  interface Connector {
    void connect(int index) throws Exception;
  }

  private Idle() {}

  static void measure(Side side) throws Exception {
    Sends sends = new Sends(side, false, 1);
    measure(side, sends::connect, SETTLE_MILLIS);
  }

  /** The first connection has been made. */
  static void measure(Side side, Connector connector, long settleMillis) throws Exception {
    Thread.sleep(settleMillis);
    long before = residentKibibytes();
    for (int index = 1; index < side.connections(); index++) {
      connector.connect(index);
    }
    if (!side.isServer()) {
      System.out.println("settling");
      OperatingSystemMXBean system =
          ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
      Thread.sleep(settleMillis);
      long busy = system.getProcessCpuTime();
      Thread.sleep(WATCH_MILLIS);
      busy = system.getProcessCpuTime() - busy;
      System.out.println("percent=" + 100 * (busy / 1e6) / WATCH_MILLIS);
      System.out.println("KiB=" + (residentKibibytes() - before) / (side.connections() - 1.0));
    }
  }

  private static long residentKibibytes() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1"));
  }
}
