package io.ferroverbs.tests;

import static io.ferroverbs.stream.StreamSelector.END;
import static io.ferroverbs.stream.StreamSelector.READ;
import static io.ferroverbs.stream.StreamSelector.WRITE;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.virtualThreads;
import static io.ferroverbs.tests.Streams.PATIENTLY;
import static io.ferroverbs.tests.Streams.options;
import static io.ferroverbs.tests.Streams.read;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamSelector;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedSelectorException;
import java.nio.channels.IllegalBlockingModeException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;

class StreamSelectorTest {
  private static Map<String, Integer> selected(StreamSelector<String> selector, Duration timeout)
      throws IOException {
    Map<String, Integer> ready = new HashMap<>();
    int count = selector.select(ready::put, timeout);
    assertEquals(ready.size(), count);
    return ready;
  }

  @OnEveryDevice
  void membersConnectAcceptAndEndWithoutBlocking(Device device) throws Exception {
    try (Streams streams = new Streams(device);
        StreamSelector<String> selector = StreamSelector.open();
        StreamChannel client =
            StreamChannel.startConnect(null, streams.listener.getLocalAddress(), options(device))) {
      selector.register(client, WRITE, "client");
      assertEquals(Map.of("client", WRITE), selected(selector, PATIENTLY));
      assertTrue(client.finishConnect());
      assertEquals(0, client.read(ByteBuffer.allocate(1)));
      selector.register(client, END, "the same client");

      selector.register(streams.listener, READ, "listener");
      assertEquals(Map.of("listener", READ), selected(selector, PATIENTLY));
      streams.listener.accept().close();
      assertNull(streams.listener.accept());
      assertEquals(Map.of("the same client", END), selected(selector, PATIENTLY));
      assertThrows(IllegalBlockingModeException.class, () -> client.configureBlocking(true));
    }
  }

  @OnEveryDevice
  void aMemberThatAnActionClosesIsNotReportedAndTheRestOutliveTheSelector(Device device)
      throws Exception {
    try (Streams one = new Streams(device);
        Streams other = new Streams(device)) {
      Future<Integer> blocked = inBackground(() -> other.server.read(ByteBuffer.allocate(1)));
      Thread.sleep(MOMENT);
      StreamSelector<StreamChannel> selector = StreamSelector.open();
      selector.register(other.server, READ, null);
      assertEquals(0, blocked.get());
      selector.register(one.client, WRITE, one.server);
      selector.register(one.server, WRITE, one.client);
      assertEquals(1, selector.select((partner, ready) -> partner.close()));

      selector.close();
      assertThrows(ClosedSelectorException.class, () -> selector.select((partner, ready) -> {}));
      other.server.configureBlocking(true);
      Future<byte[]> later = inBackground(() -> read(other.server, 3));
      Thread.sleep(MOMENT);
      other.client.write(ByteBuffer.wrap(pattern(3)));
      assertArrayEquals(pattern(3), later.get());
    }
  }

  private interface Disturbance {
    void run() throws Exception;
  }

  private static void assertEveryWaitEnds(Device device, ExecutorService threads) throws Exception {
    try (Streams streams = new Streams(device)) {
      StreamSelector<String> selector = StreamSelector.open();
      selector.register(streams.server, READ, "server");
      assertEquals(
          Map.of(), threads.submit(() -> selected(selector, Duration.ofMillis(MOMENT))).get());
      Thread[] waiter = new Thread[1];
      Disturbance[] all = {
        selector::wakeup,
        () -> waiter[0].interrupt(),
        () -> streams.client.write(ByteBuffer.allocate(1)),
        selector::close
      };
      for (Disturbance disturbance : all) {
        Future<Integer> wait =
            threads.submit(
                () -> {
                  waiter[0] = Thread.currentThread();
                  return selector.select((name, ready) -> {});
                });
        Thread.sleep(MOMENT);
        // This needs a thread, and so the one carrier.
        assertTrue(threads.submit(() -> !wait.isDone()).get());
        disturbance.run();
        assertEquals(disturbance == all[2] ? 1 : 0, wait.get());
        streams.server.read(ByteBuffer.allocate(1));
        // An interrupt leaves a wake-up, which may have come too late for its wait.
        if (disturbance == all[1]) {
          selected(selector, Duration.ZERO);
        }
      }
    }
  }

  @OnEveryDevice
  void aWaitEndsOnAWakeUpAnInterruptAMemberAndAClose(Device device) throws Exception {
    ExecutorService threads = Executors.newCachedThreadPool();
    assertEveryWaitEnds(device, threads);
    threads.shutdown();
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void soDoesAVirtualThreads(Device device) throws Exception {
    assertEveryWaitEnds(device, virtualThreads());
  }
}
