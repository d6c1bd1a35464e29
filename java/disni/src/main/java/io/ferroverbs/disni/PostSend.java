package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.SVCPostSend;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * Posts a list of requests to a send queue. A change goes both to the prepared call and to the copy
 * that it was made from, which can still be read once the call is freed.
 */
final class PostSend extends SVCPostSend {
  private final List<SendWorkRequest> requests;
  private final PostSendMethod post;

  PostSend(QueuePair queuePair, List<IbvSendWR> list) throws IOException {
    requests = new ArrayList<>(list.size());
    for (IbvSendWR request : list) {
      requests.add(Requests.toOurs(request));
    }
    post = queuePair.preparePostSend(requests);
  }

  @Override
  public SVCPostSend execute() throws IOException {
    post.executeOrThrow();
    return this;
  }

  @Override
  public SendWRMod getWrMod(int index) {
    return new Request(post, index, requests.get(index));
  }

  @Override
  public boolean isValid() {
    return post.isValid();
  }

  @Override
  public SVCPostSend free() {
    post.free();
    return this;
  }

  private record Request(PostSendMethod post, int index, SendWorkRequest copy)
      implements SendWRMod, RdmaMod {
    @Override
    public long getWr_id() {
      return copy.getWorkRequestId();
    }

    @Override
    public void setWr_id(long id) {
      post.setWorkRequestId(index, id);
      copy.setWorkRequestId(id);
    }

    @Override
    public int getSend_flags() {
      return copy.getSendFlags();
    }

    @Override
    public void setSend_flags(int flags) {
      post.setSendFlags(index, flags);
      copy.setSendFlags(flags);
    }

    @Override
    public int getOpcode() {
      return copy.getOpcode().getValue();
    }

    @Override
    public int getNum_sge() {
      return copy.getSgeCount();
    }

    @Override
    public SgeMod getSgeMod(int element) {
      return new Element(post, index, element, copy.getSge(element));
    }

    @Override
    public RdmaMod getRdmaMod() {
      return this;
    }

    @Override
    public long getRemote_addr() {
      return copy.getRdma().getRemoteAddress();
    }

    @Override
    public void setRemote_addr(long address) {
      post.setRemoteAddress(index, address);
      copy.getRdma().setRemoteAddress(address);
    }

    @Override
    public int getRkey() {
      return copy.getRdma().getRemoteKey();
    }

    @Override
    public void setRkey(int key) {
      post.setRemoteKey(index, key);
      copy.getRdma().setRemoteKey(key);
    }

    @Override
    public int getReserved() {
      return 0;
    }

    @Override
    public void setReserved(int value) {
      if (value != 0) {
        throw new UnsupportedOperationException(
            "the reserved field is padding, which holds nothing. Use getAtomic for an operand");
      }
    }
  }

  private record Element(PostSendMethod post, int request, int index, ScatterGatherElement copy)
      implements SgeMod {
    @Override
    public long getAddr() {
      return copy.getAddress();
    }

    @Override
    public void setAddr(long address) {
      post.setAddress(request, index, address);
      copy.setAddress(address);
    }

    @Override
    public int getLength() {
      return copy.getLength();
    }

    @Override
    public void setLength(int length) {
      post.setLength(request, index, length);
      copy.setLength(length);
    }

    @Override
    public int getLkey() {
      return copy.getLocalKey();
    }

    @Override
    public void setLkey(int key) {
      post.setLocalKey(request, index, key);
      copy.setLocalKey(key);
    }
  }
}
