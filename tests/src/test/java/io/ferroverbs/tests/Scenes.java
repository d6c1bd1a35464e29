package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.completions;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.receiveInto;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static io.ferroverbs.tests.Workers.BRIEFLY;
import static io.ferroverbs.tests.Workers.LONG;

import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.util.Collections;
import java.util.List;
import java.util.Random;

/** Working objects for {@link Misuse}, in states that random calls would seldom reach. */
final class Scenes {
  private Scenes() {}

  /** Adds each object as it is made, so that none is lost if a later step fails. */
  static void play(Device device, Random dice, List<Object> made) throws Exception {
    switch (dice.nextInt(6)) {
      case 0 -> handshake(device, made);
      case 1 -> endpoints(device, made);
      case 2, 3 -> workers(device, dice, made);
      default -> connection(device, made);
    }
  }

  private static void add(End end, List<Object> made) {
    Collections.addAll(made, end.id, end.events, end.domain, end.channel, end.queue, end.queuePair);
  }

  private static void handshake(Device device, List<Object> made) throws IOException {
    ConnectionId listener = device.listen(EventChannel.createEventChannel());
    made.add(listener);
    End client =
        new End(
            device.resolve(EventChannel.createEventChannel(), null, listener.getSourceAddress()));
    add(client, made);
    client.id.connect(new ConnectionParameter());
    ConnectionEvent request = expect(listener.getEventChannel(), RDMA_CM_EVENT_CONNECT_REQUEST);
    made.add(request);
    add(new End(request.getConnectionId()), made);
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
      Collections.addAll(made, own, theirs, whole(own), receive, inline, write);
      made.add(end.queuePair.preparePostReceive(List.of(receive, receive)).executeOrThrow());
      made.add(end.prepare(write, remote(IBV_WR_RDMA_READ, theirs, whole(own))));
      made.add(end.prepare(inline));
      made.add(end.queue.pollCQ(completions(4), 4));
    }
  }

  private static void endpoints(Device device, List<Object> made) throws Exception {
    Endpoints endpoints = new Endpoints(device);
    made.add(endpoints.group);
    made.add(endpoints.server());
    made.addAll(endpoints.connect(PATIENCE));
  }

  private static void workers(Device device, Random dice, List<Object> made) throws Exception {
    Worker server =
        Worker.open(Workers.options(device).setProgressThread(true).setTimeout(BRIEFLY));
    made.add(server);
    Worker client = Worker.open(Workers.options(device).setTimeout(BRIEFLY));
    made.add(client);
    List<Peer> peers = List.of(client.connect(server.listen(device.port(0))), server.accept());
    made.addAll(peers);
    for (Peer peer : peers) {
      Worker own = peer.getWorker();
      MemoryRegion memory = own.allocate(dice.nextBoolean() ? 64 : LONG);
      MemoryRegion theirs = (own == client ? server : client).allocate(LONG);
      Request put = own.newRequest().setMemory(memory).setRemote(RemoteRegion.of(theirs));
      Collections.addAll(made, memory, theirs, put.setRemoteId(1).put(peer), put.explainGet(peer));
      made.add(own.newRequest().setMemory(memory).send(peer, 0));
      made.add(own.newRequest().setMemory(new byte[LONG]).send(peer, 1));
      made.add(own.newRequest().setMemory(memory).receive(peer, 2));
    }
  }
}
