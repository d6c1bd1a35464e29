package io.ferroverbs.tests;

import static com.ibm.disni.verbs.RdmaCmEvent.EventType.RDMA_CM_EVENT_ADDR_RESOLVED;
import static com.ibm.disni.verbs.RdmaCmEvent.EventType.RDMA_CM_EVENT_ROUTE_RESOLVED;
import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.disni.verbs.IbvCQ;
import com.ibm.disni.verbs.IbvCompChannel;
import com.ibm.disni.verbs.IbvMr;
import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.disni.verbs.RdmaCmId;
import com.ibm.disni.verbs.RdmaEventChannel;
import com.ibm.disni.verbs.SVCPollCq;
import java.io.IOException;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.LinkedList;
import java.util.List;
import java.util.concurrent.Callable;

/** One end of a connection, through DiSNI's verbs, with one region. */
final class DisniEnd implements AutoCloseable {
  static final int DEPTH = 8;

  final RdmaCmId id;
  final IbvPd domain;
  final IbvCompChannel channel;
  final IbvCQ queue;
  final IbvQP queuePair;
  final ByteBuffer memory = ByteBuffer.allocateDirect(4096).order(ByteOrder.nativeOrder());
  final IbvMr region;

  DisniEnd(RdmaCmId id, int access) throws IOException {
    this.id = id;
    domain = id.getVerbs().allocPd();
    channel = id.getVerbs().createCompChannel();
    queue = id.getVerbs().createCQ(channel, 100 * DEPTH, 0);
    queuePair = id.createQP(domain, attribute(queue));
    region = domain.regMr(memory, access).execute().free().getMr();
  }

  /** DiSNI has no way to name a device, but the setting. */
  static <T> T on(Device device, Callable<T> createId) throws Exception {
    System.setProperty("ferroverbs.device", device.toString());
    try {
      return createId.call();
    } finally {
      System.clearProperty("ferroverbs.device");
    }
  }

  static IbvQPInitAttr attribute(IbvCQ queue) {
    IbvQPInitAttr attribute = new IbvQPInitAttr();
    attribute.setQp_type(IbvQP.IBV_QPT_RC);
    attribute.setSend_cq(queue);
    attribute.setRecv_cq(queue);
    attribute.cap().setMax_send_wr(DEPTH);
    attribute.cap().setMax_recv_wr(DEPTH);
    return attribute;
  }

  static RdmaCmId newId() throws IOException {
    return RdmaEventChannel.createEventChannel().createId(RdmaCm.RDMA_PS_TCP);
  }

  static RdmaCmId resolve(Device device, SocketAddress server) throws Exception {
    RdmaCmId id = on(device, DisniEnd::newId);
    id.resolveAddr(null, server, PATIENCE);
    expect(id, RDMA_CM_EVENT_ADDR_RESOLVED);
    id.resolveRoute(PATIENCE);
    expect(id, RDMA_CM_EVENT_ROUTE_RESOLVED);
    return id;
  }

  static RdmaCmEvent expect(RdmaCmId id, RdmaCmEvent.EventType type) throws IOException {
    RdmaCmEvent event = id.getCmChannel().getCmEvent(PATIENCE);
    assertEquals(type.ordinal(), event.getEvent());
    event.ackEvent();
    return event;
  }

  IbvSge part(int offset, int length) {
    IbvSge element = new IbvSge();
    element.setAddr(region.getAddr() + offset);
    element.setLength(length);
    element.setLkey(region.getLkey());
    return element;
  }

  static IbvSendWR request(int opcode, IbvSge... elements) {
    IbvSendWR request = new IbvSendWR();
    request.setOpcode(opcode);
    request.setSend_flags(IbvSendWR.IBV_SEND_SIGNALED);
    request.setSg_list(new LinkedList<>(List.of(elements)));
    return request;
  }

  static IbvSendWR request(int opcode, IbvMr target, IbvSge... elements) {
    IbvSendWR request = request(opcode, elements);
    request.getRdma().setRemote_addr(target.getAddr());
    request.getRdma().setRkey(target.getRkey());
    return request;
  }

  void receive(long requestId, IbvSge... elements) throws IOException {
    IbvRecvWR request = new IbvRecvWR();
    request.setWr_id(requestId);
    if (elements.length > 0) {
      request.setSg_list(new LinkedList<>(List.of(elements)));
    }
    assertEquals(
        requestId,
        queuePair.postRecv(List.of(request), null).execute().free().getWrMod(0).getWr_id());
  }

  IbvWC complete(IbvSendWR request) throws Exception {
    queuePair.postSend(List.of(request), null).execute().free();
    return next();
  }

  IbvWC next() throws Exception {
    IbvWC[] polled = {new IbvWC()};
    SVCPollCq poll = queue.poll(polled, 1);
    eventually(() -> poll.execute().getPolls() == 1);
    return polled[0];
  }

  @Override
  public void close() {
    id.close();
    id.getCmChannel().close();
    region.close();
    queue.close();
    channel.close();
    domain.close();
  }
}
