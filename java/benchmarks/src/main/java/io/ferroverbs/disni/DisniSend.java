package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvCQ;
import com.ibm.disni.verbs.IbvQP;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.SVCPollCq;
import com.ibm.disni.verbs.SVCPostSend;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import java.io.IOException;
import java.util.LinkedList;
import java.util.List;

/**
 * A send and its poll through DiSNI's API. That gets a queue pair only from a connection manager,
 * which the stand-in lacks, so this class lies in the provider's package and wraps one itself.
 */
public final class DisniSend {
  private final IbvWC[] polled = {new IbvWC()};
  private final SVCPostSend post;
  private final SVCPollCq poll;

  public DisniSend(QueuePair ours, MemoryRegion region) throws IOException {
    IbvCQ queue = new Completions(ours.getSendCompletionQueue(), null);
    IbvQP queuePair = new Pair(ours, new Domain(ours.getProtectionDomain()), queue, queue);
    IbvSge element = new IbvSge();
    element.setAddr(region.getAddress());
    element.setLength(region.getLength());
    element.setLkey(region.getLocalKey());
    IbvSendWR request = new IbvSendWR();
    request.setOpcode(IbvSendWR.IBV_WR_SEND);
    request.setSend_flags(IbvSendWR.IBV_SEND_SIGNALED);
    request.setSg_list(new LinkedList<>(List.of(element)));
    post = queuePair.postSend(List.of(request), null);
    poll = queue.poll(polled, 1);
  }

  public void postAndPoll() throws IOException {
    post.execute();
    if (poll.execute().getPolls() != 1 || polled[0].getWr_id() != 0 || polled[0].getStatus() != 0) {
      throw new IllegalStateException("the send did not complete");
    }
  }
}
