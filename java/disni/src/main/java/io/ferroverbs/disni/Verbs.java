package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvCQ;
import com.ibm.disni.verbs.IbvCompChannel;
import com.ibm.disni.verbs.IbvContext;
import com.ibm.disni.verbs.IbvMr;
import com.ibm.disni.verbs.IbvPd;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.RdmaVerbs;
import com.ibm.disni.verbs.SVCDeregMr;
import com.ibm.disni.verbs.SVCPollCq;
import com.ibm.disni.verbs.SVCPostRecv;
import com.ibm.disni.verbs.SVCPostSend;
import com.ibm.disni.verbs.SVCRegMr;
import com.ibm.disni.verbs.SVCReqNotify;
import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.List;

/** DiSNI's verbs. */
public final class Verbs extends RdmaVerbs {
  private static final int READ_ONLY =
      MemoryRegion.IBV_ACCESS_REMOTE_READ | MemoryRegion.IBV_ACCESS_ON_DEMAND;

  /** Holds no state of its own. */
  public Verbs() {}

  @Override
  public IbvPd allocPd(IbvContext context) throws IOException {
    return new Domain(((Context) context).device.allocProtectionDomain());
  }

  @Override
  public IbvCompChannel createCompChannel(IbvContext context) throws IOException {
    return new Notifications(((Context) context).device.createCompletionChannel());
  }

  @Override
  public IbvCQ createCQ(IbvContext context, IbvCompChannel channel, int entries, int vector)
      throws IOException {
    Notifications notifications = (Notifications) channel;
    CompletionChannel ours = channel == null ? null : notifications.channel;
    VerbsContext device = ((Context) context).device;
    return Failures.checked(
        "create completion queue",
        () -> new Completions(device.createCompletionQueue(ours, entries, vector), notifications));
  }

  /** As in DiSNI, any queue of the channel ends the wait. */
  @Override
  public boolean getCqEvent(IbvCompChannel channel, IbvCQ cq, int timeout) throws IOException {
    CompletionChannel ours = ((Notifications) channel).channel;
    return Waits.despiteInterrupts(() -> ours.getCQEvent(timeout), false);
  }

  /** A notification is acknowledged as it is taken. */
  @Override
  public int ackCqEvents(IbvCQ cq, int count) throws IOException {
    if (!cq.isOpen()) {
      throw Failures.closed("acknowledge events", "the completion queue");
    }
    return 0;
  }

  @Override
  public SVCRegMr regMr(IbvPd pd, ByteBuffer buffer, int access) {
    ProtectionDomain domain = ((Domain) pd).domain;
    // An endpoint asks for every right, even for a read-only view that it will only send from.
    int rights = buffer.isReadOnly() ? access & READ_ONLY : access;
    return new Register(
        () -> domain.registerMemoryRegion(buffer, rights).executeOrThrow().getMemoryRegion());
  }

  @Override
  public SVCRegMr regMr(IbvPd pd, long address, int length, int access) {
    ProtectionDomain domain = ((Domain) pd).domain;
    return new Register(() -> domain.unsafeRegisterMemoryRegion(address, length, access));
  }

  @Override
  public SVCDeregMr deregMr(IbvMr region) {
    return new Deregister((Region) region);
  }

  @Override
  public int queryOdpSupport(IbvContext context) {
    return ((Context) context).pagingOperations();
  }

  @Override
  public int expPrefetchMr(IbvMr region, long address, int length) throws IOException {
    throw Failures.unsupported(
        "prefetch", "Mellanox's experimental verb", "Leave it out: pages are faulted in on use");
  }

  /** As in DiSNI, the list for refused requests stays empty. The exception names the first. */
  @Override
  public SVCPostSend postSend(IbvQP qp, List<IbvSendWR> requests, List<IbvSendWR> refused)
      throws IOException {
    return new PostSend(((Pair) qp).queuePair, requests);
  }

  @Override
  public SVCPostRecv postRecv(IbvQP qp, List<IbvRecvWR> requests, List<IbvRecvWR> refused)
      throws IOException {
    return new PostReceive(((Pair) qp).queuePair, requests);
  }

  @Override
  public SVCPollCq pollCQ(IbvCQ cq, IbvWC[] completions, int most) throws IOException {
    return new Poll(((Completions) cq).queue, completions, most);
  }

  @Override
  public SVCReqNotify reqNotifyCQ(IbvCQ cq, boolean solicitedOnly) throws IOException {
    return new RequestNotify(((Completions) cq).queue.requestNotifyCQ(solicitedOnly));
  }

  @Override
  public int destroyCompChannel(IbvCompChannel channel) throws IOException {
    return Failures.destroy("the completion channel", channel.isOpen(), channel::close);
  }

  @Override
  public int deallocPd(IbvPd pd) throws IOException {
    return Failures.destroy("the protection domain", pd.isOpen(), pd::close);
  }

  @Override
  public int destroyCQ(IbvCQ cq) throws IOException {
    return Failures.destroy("the completion queue", cq.isOpen(), cq::close);
  }
}
