package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvCQ;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvQPCap;
import com.ibm.disni.verbs.IbvQPInitAttr;
import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import java.io.IOException;

/** A queue pair. */
final class Pair extends IbvQP {
  /**
   * DiSNI gives a request this many elements whatever the program asks for, so some ask wrongly.
   */
  private static final int LEAST_ELEMENTS = 4;

  final QueuePair queuePair;

  Pair(QueuePair queuePair, Domain domain, IbvCQ sends, IbvCQ receives) throws IOException {
    super(queuePair.getQueuePairNum());
    this.queuePair = queuePair;
    context = domain.getContext();
    pd = domain;
    send_cq = sends;
    recv_cq = receives;
    qp_type = IBV_QPT_RC;
  }

  static Pair create(ConnectionId id, Domain domain, IbvQPInitAttr asked) throws IOException {
    String verb = "create queue pair";
    if (asked.getQp_type() != IBV_QPT_RC) {
      throw Failures.unsupported(verb, "type " + asked.getQp_type(), "Use IBV_QPT_RC");
    } else if (asked.getSrq() != 0) {
      throw Failures.unsupported(verb, "a shared receive queue's address", "Leave it zero");
    }
    int mostElements = domain.domain.getContext().queryDevice().getMaxSge();
    QueuePairInitAttribute attribute =
        new QueuePairInitAttribute(
            limits(asked.cap(), mostElements),
            QueuePair.Type.IBV_QPT_RC,
            ((Completions) asked.getSend_cq()).queue,
            ((Completions) asked.getRecv_cq()).queue);
    attribute.setSignalAll(asked.getSq_sig_all() != 0);
    QueuePair created = id.createQueuePair(domain.domain, attribute);
    return new Pair(created, domain, asked.getSend_cq(), asked.getRecv_cq());
  }

  private static QueuePairLimit limits(IbvQPCap asked, int mostElements) {
    QueuePairLimit limit = new QueuePairLimit();
    limit.setMaxSendWorkRequest(asked.getMax_send_wr());
    limit.setMaxReceiveWorkRequest(asked.getMax_recv_wr());
    limit.setMaxSendSge(elements(asked.getMax_send_sge(), mostElements));
    limit.setMaxReceiveSge(elements(asked.getMax_recv_sge(), mostElements));
    // Without a wish there is the library's default, as an adapter grants some unasked.
    if (asked.getMax_inline_data() != 0) {
      limit.setMaxInlineData(asked.getMax_inline_data());
    }
    return limit;
  }

  private static int elements(int asked, int most) {
    return Math.min(Math.max(asked, LEAST_ELEMENTS), most);
  }

  @Override
  public int getState() {
    try {
      return queuePair.query().getState().getValue();
    } catch (IOException closed) {
      return IBV_QPS_ERR;
    }
  }

  @Override
  public void close() {
    super.close();
    queuePair.close();
  }
}
