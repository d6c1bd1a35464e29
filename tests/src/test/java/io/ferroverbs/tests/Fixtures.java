package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_LOCAL_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_READ;
import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.IBV_SEND_SIGNALED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.AsyncEvent;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.LinkedList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.FutureTask;
import java.util.function.Predicate;
import java.util.stream.Stream;
import org.junit.jupiter.api.function.Executable;

/** What many tests need. */
final class Fixtures {
  static final int PATIENCE = 30_000;

  /** Long enough for something that must not happen to have happened. */
  static final int MOMENT = 150;

  static final int LOCAL = IBV_ACCESS_LOCAL_WRITE;
  static final int OPEN = LOCAL | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE;

  private Fixtures() {}

  static ConnectionEvent expect(EventChannel channel, ConnectionEvent.EventType type)
      throws IOException {
    ConnectionEvent event = channel.getConnectionEvent(PATIENCE);
    assertNotNull(event, "no " + type);
    channel.ackConnectionEvent(event);
    return event.require(type);
  }

  /** Passes over what earlier tests left on the device's one channel. */
  static AsyncEvent expectAsync(VerbsContext device, Predicate<AsyncEvent> wanted)
      throws IOException {
    while (true) {
      AsyncEvent event = device.getAsyncEventChannel().getAsyncEvent(PATIENCE);
      assertNotNull(event, "no such asynchronous event");
      if (wanted.test(event)) {
        return event;
      }
    }
  }

  static void eventually(Callable<Boolean> condition) throws Exception {
    for (long end = System.currentTimeMillis() + PATIENCE; !condition.call(); Thread.sleep(1)) {
      assertTrue(System.currentTimeMillis() < end, "it never happened");
    }
  }

  static WorkCompletion nextOn(CompletionQueue queue) throws Exception {
    WorkCompletion[] polled = completions(1);
    PollCQMethod poll = queue.pollCQ(polled, 1);
    eventually(() -> poll.executeOrThrow().getPolls() == 1);
    return polled[0];
  }

  static WorkCompletion[] completions(int count) {
    return Stream.generate(WorkCompletion::new).limit(count).toArray(WorkCompletion[]::new);
  }

  static byte[] pattern(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  static MemoryRegion holding(ProtectionDomain domain, byte[] bytes, int access)
      throws IOException {
    ByteBuffer buffer = ByteBuffer.allocateDirect(bytes.length).put(bytes);
    return domain.registerMemoryRegion(buffer, access).executeOrThrow().free().getMemoryRegion();
  }

  static byte[] contents(MemoryRegion region) throws IOException {
    byte[] bytes = new byte[region.getLength()];
    region.getBuffer().get(bytes);
    return bytes;
  }

  static ScatterGatherElement part(MemoryRegion region, long offset, int length) {
    return new ScatterGatherElement(region.getAddress() + offset, length, region.getLocalKey());
  }

  static ScatterGatherElement whole(MemoryRegion region) {
    return part(region, 0, region.getLength());
  }

  static SendWorkRequest sendOf(ScatterGatherElement... elements) {
    SendWorkRequest request = new SendWorkRequest();
    request.setOpcode(IBV_WR_SEND);
    request.setSendFlags(IBV_SEND_SIGNALED);
    request.setSgeList(new LinkedList<>(List.of(elements)));
    return request;
  }

  static SendWorkRequest remote(
      SendWorkRequest.Opcode opcode, MemoryRegion target, ScatterGatherElement... elements) {
    SendWorkRequest request = sendOf(elements);
    request.setOpcode(opcode);
    request.getRdma().setRemoteAddress(target.getAddress());
    request.getRdma().setRemoteKey(target.getRemoteKey());
    return request;
  }

  static ReceiveWorkRequest receiveInto(ScatterGatherElement... elements) {
    ReceiveWorkRequest request = new ReceiveWorkRequest();
    request.setSgeList(new LinkedList<>(List.of(elements)));
    return request;
  }

  static QueuePairInitAttribute completingOn(CompletionQueue queue) {
    return new QueuePairInitAttribute(
        new QueuePairLimit(), QueuePair.Type.IBV_QPT_RC, queue, queue);
  }

  static VerbsException assertFails(VerbsException.Kind kind, String words, Executable call) {
    VerbsException failure = assertThrows(VerbsException.class, call);
    assertEquals(kind, failure.getKind(), failure.getMessage());
    assertMentions(words, failure.getMessage());
    return failure;
  }

  static void assertInvalid(String words, Executable call) {
    assertMentions(words, assertThrows(IllegalArgumentException.class, call).getMessage());
  }

  static void assertMentions(String words, Object text) {
    assertTrue(String.valueOf(text).contains(words), () -> "no \"" + words + "\" in: " + text);
  }

  static <T> Future<T> inBackground(Callable<T> work) {
    FutureTask<T> task = new FutureTask<>(work);
    Thread thread = new Thread(task);
    thread.setDaemon(true);
    thread.start();
    return task;
  }

  static ExecutorService virtualThreads() throws ReflectiveOperationException {
    return (ExecutorService)
        Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
  }

  static void collectGarbage() throws InterruptedException {
    for (int round = 0; round < 3; round++) {
      System.gc();
      Thread.sleep(20);
    }
  }
}
