package io.ferroverbs.netty.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.ByteBufUtil;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.extension.AfterAllCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Fails a class after whose tests Netty's leak detector has anything to report. */
final class Leaks implements AfterAllCallback {
  private static final BlockingQueue<String> REPORTS = new LinkedBlockingQueue<>();

  static {
    ByteBufUtil.setLeakListener((type, records) -> REPORTS.add(records));
  }

  @Override
  public void afterAll(ExtensionContext context) throws InterruptedException {
    assertNone();
  }

  /** Leaks a buffer on purpose, whose report shows that the detector works and has caught up. */
  static void assertNone() throws InterruptedException {
    String canary = "leaked on purpose at " + System.nanoTime();
    ByteBufAllocator.DEFAULT.buffer().touch(canary);
    List<String> reports = new ArrayList<>();
    boolean isFound = false;
    for (int round = 0; round < 100 && !isFound; round++) {
      System.gc();
      Thread.sleep(20);
      // The detector reports when it is next asked to track something.
      ByteBufAllocator.DEFAULT.buffer().release();
      REPORTS.drainTo(reports);
      isFound = reports.removeIf(report -> report.contains(canary));
    }
    assertTrue(isFound, "the leak detector is not at the level paranoid");
    assertEquals(List.of(), reports);
  }
}
