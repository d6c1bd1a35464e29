package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.SVCPostRecv;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/** Posts a list of receives. */
final class PostReceive extends SVCPostRecv {
  private final List<ReceiveWorkRequest> requests;
  private final PostReceiveMethod post;

  PostReceive(QueuePair queuePair, List<IbvRecvWR> list) throws IOException {
    requests = new ArrayList<>(list.size());
    for (IbvRecvWR request : list) {
      requests.add(Requests.toOurs(request));
    }
    post = queuePair.preparePostReceive(requests);
  }

  @Override
  public SVCPostRecv execute() throws IOException {
    post.executeOrThrow();
    return this;
  }

  @Override
  public RecvWRMod getWrMod(int index) {
    return requests.get(index)::getWorkRequestId;
  }

  @Override
  public boolean isValid() {
    return post.isValid();
  }

  @Override
  public SVCPostRecv free() {
    post.free();
    return this;
  }
}
