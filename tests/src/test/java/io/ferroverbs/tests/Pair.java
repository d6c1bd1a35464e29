package io.ferroverbs.tests;

import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_CONNECT_REQUEST;
import static com.ibm.net.rdma.jverbs.cm.ConnectionEvent.EventType.RDMA_CM_EVENT_ESTABLISHED;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static io.ferroverbs.tests.Fixtures.LOCAL;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Fixtures.contents;
import static io.ferroverbs.tests.Fixtures.expect;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Fixtures.remote;
import static io.ferroverbs.tests.Fixtures.sendOf;
import static io.ferroverbs.tests.Fixtures.whole;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import com.ibm.net.rdma.jverbs.cm.EventChannel;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;

/** A connected client and server in this process. */
final class Pair implements AutoCloseable {
  final ConnectionId listener;
  final End client;
  final End server;

  Pair(Device device) throws Exception {
    this(device, new ConnectionParameter(), (domain, attribute) -> {});
  }

  Pair(Device device, End.Setup setup) throws Exception {
    this(device, new ConnectionParameter(), setup);
  }

  Pair(Device device, ConnectionParameter parameter, End.Setup setup) throws Exception {
    listener = device.listen(EventChannel.createEventChannel());
    client =
        new End(
            device.resolve(EventChannel.createEventChannel(), null, listener.getSourceAddress()),
            setup);
    client.id.connect(parameter);
    server =
        new End(
            expect(listener.getEventChannel(), RDMA_CM_EVENT_CONNECT_REQUEST).getConnectionId(),
            setup);
    server.id.accept(parameter);
    expect(client.events, RDMA_CM_EVENT_ESTABLISHED);
    expect(server.events, RDMA_CM_EVENT_ESTABLISHED);
    device.letSettle();
  }

  /** Checks that a message gets from the client to the server. */
  void exchange() throws Exception {
    MemoryRegion inbox = server.expectMessage(32);
    client.run(sendOf(whole(client.filled(pattern(32), LOCAL))));
    server.success();
    assertArrayEquals(pattern(32), contents(inbox));
  }

  /** Runs a request from the client, and returns once the server has placed it. */
  WorkCompletion place(SendWorkRequest request) throws Exception {
    WorkCompletion completion = client.run(request);
    client.run(remote(IBV_WR_RDMA_READ, server.blank(1, OPEN), whole(client.blank(1, LOCAL))));
    return completion;
  }

  @Override
  public void close() {
    client.close();
    server.close();
    listener.close();
  }
}
