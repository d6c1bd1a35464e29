package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.completingOn;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static io.ferroverbs.tests.Workers.LONG;
import static org.junit.jupiter.api.Assertions.assertThrows;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionStatusException;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairAttribute;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import io.ferroverbs.stream.StreamChannel;
import io.ferroverbs.stream.StreamSelector;
import io.ferroverbs.transfer.Admission;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Optional;
import java.util.Random;

/** Working objects for {@link Misuse}, in states that random calls would seldom reach. */
final class Scenes {
  private Scenes() {}

  /** Adds each object as it is made, so that none is lost if a later step fails. */
  static void play(Device device, Random dice, List<Object> made) throws Exception {
    switch (dice.nextInt(8)) {
      case 0 -> handshake(device, dice, made);
      case 1 -> endpoints(device, dice, made);
      case 2, 3 -> workers(device, dice, made);
      case 4 -> refusal(device, made);
      case 5 -> streams(device, dice, made);
      default -> connection(device, made);
    }
  }

  private static void add(End end, List<Object> made) {
    Collections.addAll(made, end.id, end.events, end.domain, end.channel, end.queue, end.queuePair);
  }

  private static void streams(Device device, Random dice, List<Object> made) throws IOException {
    Streams streams = new Streams(device);
    StreamSelector<Object> selector = StreamSelector.open();
    InetSocketAddress address = streams.listener.getLocalAddress();
    Collections.addAll(made, streams.listener, streams.client, streams.server, selector, address);
    streams.client.write(ByteBuffer.allocate(1000));
    streams.server.write(ByteBuffer.allocate(1000));
    // This one is left for the test to accept.
    made.add(StreamChannel.startConnect(null, address, Streams.options(device)));
    if (dice.nextBoolean()) {
      selector.register(streams.server, StreamSelector.READ, null);
    }
  }

  /** Stops at any stage. */
  private static void handshake(Device device, Random dice, List<Object> made) throws IOException {
    ConnectionId listener = device.listen(EventChannel.createEventChannel());
    ConnectionId bound = device.newId(listener.getEventChannel());
    Collections.addAll(made, listener, bound, listener.getEventChannel());
    bound.bindAddress(device.port(0));
    if (dice.nextBoolean()) {
      ConnectionId resolved = device.newId(EventChannel.createEventChannel());
      made.add(resolved);
      resolved.resolveAddress(null, listener.getSourceAddress(), PATIENCE);
    }
    End client =
        new End(
            device.resolve(EventChannel.createEventChannel(), null, listener.getSourceAddress()));
    add(client, made);
    Collections.addAll(made, completingOn(client.queue), new ConnectionParameter());
    made.add(QueuePairAttribute.toState(QueuePair.State.IBV_QPS_ERR));
    if (dice.nextBoolean()) {
      client.id.connect(new ConnectionParameter());
      ConnectionEvent request = listener.getEventChannel().getConnectionEvent(PATIENCE);
      made.add(request);
      made.add(assertThrows(IOException.class, () -> request.require(RDMA_CM_EVENT_ESTABLISHED)));
      add(new End(request.getConnectionId()), made);
    }
  }

  /** Brings exceptions, and an asynchronous event unless another thread takes that. */
  private static void refusal(Device device, List<Object> made) throws Exception {
    Pair pair = new Pair(device);
    Collections.addAll(made, pair.listener, device.context());
    add(pair.client, made);
    add(pair.server, made);
    pair.client.post(
        remote(IBV_WR_RDMA_READ, pair.server.blank(8, LOCAL), whole(pair.client.blank(8, LOCAL))));
    made.add(assertThrows(CompletionStatusException.class, pair.client.outcome()::check));
    SendWorkRequest[] tooMany = new SendWorkRequest[10 * End.DEPTH];
    Arrays.fill(tooMany, sendOf());
    made.add(assertThrows(IOException.class, () -> pair.client.post(tooMany)));
    Optional.ofNullable(device.context().getAsyncEventChannel().getAsyncEvent(0))
        .ifPresent(made::add);
  }

  private static void connection(Device device, List<Object> made) throws Exception {
    Pair pair = new Pair(device, (domain, attribute) -> attribute.getCap().setMaxInlineData(64));
    made.add(pair.listener);
    for (End end : List.of(pair.client, pair.server)) {
      add(end, made);
      End other = end == pair.client ? pair.server : pair.client;
      MemoryRegion own = end.blank(64, LOCAL);
      MemoryRegion theirs = other.domain.allocateMemoryRegion(4096, OPEN);
      ReceiveWorkRequest receive = receiveInto(whole(own));
      SendWorkRequest inline = sendOf(whole(own));
      inline.setSendFlags(SendWorkRequest.IBV_SEND_INLINE);
      SendWorkRequest write = remote(IBV_WR_RDMA_WRITE, theirs, whole(own));
      Collections.addAll(made, own, own.getBuffer(), theirs, whole(own), receive, inline, write);
      made.add(end.queuePair.preparePostReceive(List.of(receive, receive)).executeOrThrow());
      made.add(end.prepare(write, remote(IBV_WR_RDMA_READ, theirs, whole(own))));
      made.add(end.prepare(inline));
      made.add(end.queue.pollCQ(completions(4), 4));
    }
  }

  private static void endpoints(Device device, Random dice, List<Object> made) throws Exception {
    Endpoints endpoints = new Endpoints(device);
    made.add(endpoints.group);
    made.add(endpoints.server());
    List<Endpoints.Recorder> ends = endpoints.connect(PATIENCE);
    made.addAll(ends);
    Endpoints.Recorder caller = endpoints.group.createEndpoint(device.context());
    SocketAddress address = endpoints.server().getConnectionId().getSourceAddress();
    Collections.addAll(made, caller, address, ends.get(0).memory);
    made.add(endpoints.server().getProtectionDomain());
    made.add(endpoints.group.createServerEndpoint(device.context()));
    // One end waits for the other, which the test's own call may be.
    if (dice.nextBoolean()) {
      inBackground(() -> endpoints.server().accept(MOMENT));
    } else {
      inBackground(
          () -> {
            caller.connect(address, MOMENT);
            return null;
          });
    }
  }

  private static void workers(Device device, Random dice, List<Object> made) throws Exception {
    Admission hook = (from, introduction) -> Optional.empty();
    made.add(hook);
    Worker server =
        Worker.open(
            Workers.options(device).setAdmission(hook).setProgressThread(true).setTimeout(BRIEFLY));
    made.add(server);
    Worker client = Worker.open(Workers.options(device).setTimeout(BRIEFLY));
    made.add(client);
    InetSocketAddress address = server.listen(device.port(0));
    List<Peer> peers = List.of(client.connect(address), server.accept());
    made.addAll(peers);
    // This one is left for the test to accept.
    client.connect(address).send(3, new byte[8]);
    Optional.ofNullable(server.claim(3, BRIEFLY)).ifPresent(made::add);
    for (Peer peer : peers) {
      Worker own = peer.getWorker();
      MemoryRegion memory = own.allocate(dice.nextBoolean() ? 64 : LONG);
      MemoryRegion theirs = (own == client ? server : client).allocate(LONG);
      Request put = own.newRequest().setMemory(memory).setRemote(RemoteRegion.of(theirs));
      Collections.addAll(made, memory, theirs, put.setRemoteId(1).put(peer), put.explainGet(peer));
      Collections.addAll(
          made, RemoteRegion.of(theirs).toBytes(), own.newRequest().setMemory(memory));
      made.add(own.share(memory, 0, 8, OPEN));
      Optional.ofNullable(own.nextEvent(BRIEFLY)).ifPresent(made::add);
      put.explainPut(peer).windows().limit(1).forEach(made::add);
      made.add(own.newRequest().setMemory(memory).send(peer, 0));
      made.add(own.newRequest().setMemory(new byte[LONG]).send(peer, 1));
      made.add(own.newRequest().setMemory(memory).receive(peer, 2));
    }
  }
}
