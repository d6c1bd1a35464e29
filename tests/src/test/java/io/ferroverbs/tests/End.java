package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.holding;
import static io.ferroverbs.tests.Fixtures.nextOn;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.util.List;

/** One end of a connection, with one completion queue for both directions. */
final class End implements AutoCloseable {
  static final int DEPTH = 100;

  final ConnectionId id;
  final EventChannel events;
  final ProtectionDomain domain;
  final CompletionChannel channel;
  final CompletionQueue queue;
  final QueuePair queuePair;

  /** Changes how an end's queue pair is made. */
  interface Setup {
    void adjust(ProtectionDomain domain, QueuePairInitAttribute attribute) throws IOException;
  }

  End(ConnectionId id) throws IOException {
    this(id, (domain, attribute) -> {});
  }

  End(ConnectionId id, Setup setup) throws IOException {
    this.id = id;
    events = id.getEventChannel();
    VerbsContext context = id.getVerbsContext();
    domain = context.allocProtectionDomain();
    channel = context.createCompletionChannel();
    queue = context.createCompletionQueue(channel, 4 * DEPTH, 0);
    QueuePairInitAttribute attribute = completingOn(queue);
    attribute.getCap().setMaxSendWorkRequest(DEPTH);
    attribute.getCap().setMaxReceiveWorkRequest(DEPTH);
    attribute.getCap().setMaxSendSge(Math.min(4, id.getVerbsContext().queryDevice().getMaxSge()));
    setup.adjust(domain, attribute);
    queuePair = id.createQueuePair(domain, attribute);
  }

  MemoryRegion filled(byte[] bytes, int access) throws IOException {
    return holding(domain, bytes, access);
  }

  MemoryRegion blank(int length, int access) throws IOException {
    return filled(new byte[length], access);
  }

  PostSendMethod prepare(SendWorkRequest... requests) throws IOException {
    return queuePair.preparePostSend(List.of(requests));
  }

  void post(SendWorkRequest... requests) throws IOException {
    prepare(requests).executeOrThrow();
  }

  void post(ReceiveWorkRequest request) throws IOException {
    queuePair.preparePostReceive(List.of(request)).executeOrThrow();
  }

  MemoryRegion expectMessage(int length) throws IOException {
    MemoryRegion inbox = blank(length, LOCAL);
    post(receiveInto(whole(inbox)));
    return inbox;
  }

  WorkCompletion outcome() throws Exception {
    return nextOn(queue);
  }

  WorkCompletion success() throws Exception {
    WorkCompletion completion = outcome();
    completion.check();
    return completion;
  }

  WorkCompletion run(SendWorkRequest request) throws Exception {
    post(request);
    return success();
  }

  void assertQuiet() throws Exception {
    Thread.sleep(MOMENT);
    assertEquals(0, queue.pollCQ(completions(1), 1).executeOrThrow().getPolls());
  }

  @Override
  public void close() {
    id.close();
    queue.close();
    channel.close();
    domain.close();
    events.close();
  }
}
