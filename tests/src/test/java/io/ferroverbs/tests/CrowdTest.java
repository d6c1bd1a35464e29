package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.virtualThreads;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A worker under very many threads, requests, messages and clients. */
class CrowdTest {
  @OnEveryDevice
  void manyThreadsShareAWorker(Device device) throws Exception {
    converse(device, Executors.newCachedThreadPool(), 50);
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void soDoVeryManyVirtualOnes(Device device) throws Exception {
    converse(device, virtualThreads(), 5000);
  }

  /** No public call can be made to meet another thread at this point, so it is called itself. */
  @Test
  @Tag("new-jdk")
  void interruptedVirtualThreadsLeaveTheirCarrierToTheOneThatTheyWaitFor() throws Exception {
    Method pause =
        Class.forName("io.ferroverbs.transfer.Waits").getDeclaredMethod("pause", int.class);
    pause.setAccessible(true);
    AtomicBoolean hasRun = new AtomicBoolean();
    AtomicInteger started = new AtomicInteger();
    Callable<Boolean> waiter =
        () -> {
          started.incrementAndGet();
          Thread.currentThread().interrupt();
          for (int turn = 0; !hasRun.get(); turn++) {
            pause.invoke(null, turn);
          }
          return Thread.interrupted();
        };
    ExecutorService threads = virtualThreads();
    try {
      List<Future<Boolean>> waiters =
          threads.submit(() -> List.of(threads.submit(waiter), threads.submit(waiter))).get();
      eventually(() -> started.get() == waiters.size());
      threads.submit(() -> hasRun.set(true)).get(20, TimeUnit.SECONDS);
      for (Future<Boolean> keptItsInterrupt : waiters) {
        assertTrue(keptItsInterrupt.get());
      }
    } finally {
      hasRun.set(true);
      threads.shutdownNow();
    }
  }

  private static void converse(Device device, ExecutorService threads, int count) throws Exception {
    try (Workers pair = new Workers(device, false)) {
      List<Future<?>> all = new ArrayList<>();
      for (int index = 0; index < 2 * count; index++) {
        Peer peer = index < count ? pair.toClient : pair.toServer;
        int tag = index % count;
        all.add(threads.submit(() -> talk(peer, tag, peer == pair.toServer)));
      }
      for (Future<?> thread : all) {
        thread.get();
      }
    } finally {
      threads.shutdownNow();
    }
  }

  private static Void talk(Peer peer, int tag, boolean asks) throws Exception {
    for (int round = 0; round < 10; round++) {
      if (asks) {
        peer.send(tag, pattern(tag % 100 + round));
      }
      assertArrayEquals(pattern(tag % 100 + round), peer.receive(tag).getBytes());
      if (!asks) {
        peer.send(tag, pattern(tag % 100 + round));
      }
    }
    return null;
  }

  @OnEveryDevice
  @Tag("new-jdk")
  void aVirtualThreadWhoseAnswersComeAtOnceLetsOthersHaveItsCarrier(Device device)
      throws Exception {
    ExecutorService threads = virtualThreads();
    try (Workers pair = new Workers(device, false)) {
      Fixtures.inBackground(
          () -> {
            while (true) {
              pair.toClient.send(1, pair.server.receive(1).getBytes());
            }
          });
      AtomicBoolean isOver = new AtomicBoolean();
      threads
          .submit(
              () -> {
                for (int round = 0; !isOver.get(); round++) {
                  if (round == 1000) {
                    threads.execute(() -> isOver.set(true));
                  }
                  pair.toServer.send(1, new byte[0]);
                  pair.toServer.receive(1);
                }
                return null;
              })
          .get();
      assertTrue(isOver.get());
    }
  }

  @OnEveryDevice
  @Tag("host")
  void callbacksThatEachWaitDoNotFillTheStack(Device device) throws Exception {
    try (Workers pair = new Workers(device)) {
      List<CompletableFuture<?>> told = new ArrayList<>();
      for (int tag = 0; tag < 50_000; tag++) {
        CompletableFuture<Request> future = pair.request().receive(pair.toServer, tag).toFuture();
        told.add(future.handle((done, cause) -> assertDoesNotThrow(() -> close(pair.toServer))));
      }
      pair.toClient.close();
      CompletableFuture.allOf(told.toArray(CompletableFuture[]::new)).get();
    }
  }

  private static Peer close(Peer peer) throws Exception {
    peer.close();
    return peer;
  }

  @OnEveryDevice
  void aReceiveGetsItsMessageBehindOthersUpToABoundThatIsLogged(Device device) throws Exception {
    try (Worker server =
            Worker.open(Workers.options(device).setMessageBudget(4096).setProgressThread(true));
        Worker client = Worker.open(Workers.options(device).setProgressThread(true));
        Logged logged = new Logged("raise the worker's message budget")) {
      Peer peer = client.connect(server.listen(device.port(0)));
      for (int count = 0; count < 255; count++) {
        client.newRequest().setMemory(pattern(4000)).send(peer, 1);
      }
      peer.send(2, pattern(8));
      assertArrayEquals(pattern(8), server.receive(2).getBytes());

      client.newRequest().setMemory(pattern(4000)).send(peer, 1);
      Request behind = server.newRequest().receive(server, 2);
      client.newRequest().send(peer, 2);
      assertFalse(behind.await(BRIEFLY));
      eventually(() -> logged.records.size() == 1);
      assertArrayEquals(pattern(4000), server.receive(1).getBytes());
      behind.await();
    }
  }

  @OnEveryDevice
  void clientsThatHaveGoneTakeNoPlaceAndEachMessageNamesItsOwn(Device device) throws Exception {
    try (Worker server = Worker.open(Workers.options(device).setProgressThread(true));
        Worker clients = Worker.open(Workers.options(device))) {
      InetSocketAddress address = server.listen(device.port(0));
      List<Peer> accepted = new ArrayList<>();
      for (int tag = 0; tag < 12; tag++) {
        try (Peer peer = clients.connect(address)) {
          accepted.add(server.accept());
          peer.send(tag, pattern(8));
        }
      }
      for (int tag = 0; tag < 12; tag++) {
        Message message = server.receive(Worker.ANY_TAG);
        assertEquals(accepted.get((int) message.getTag()), message.getPeer());
      }
    }
  }
}
