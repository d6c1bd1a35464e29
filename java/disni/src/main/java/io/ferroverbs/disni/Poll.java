package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvWC;
import com.ibm.disni.verbs.SVCPollCq;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;
import java.util.Arrays;

/** Polls a completion queue into the program's own objects. */
final class Poll extends SVCPollCq {
  private final IbvWC[] theirs;
  private final WorkCompletion[] ours;
  private final PollCQMethod poll;

  Poll(CompletionQueue queue, IbvWC[] completions, int most) throws IOException {
    theirs = completions;
    ours = new WorkCompletion[completions.length];
    Arrays.setAll(ours, index -> new WorkCompletion());
    poll = queue.pollCQ(ours, most);
  }

  @Override
  public SVCPollCq execute() throws IOException {
    int count = poll.executeOrThrow().getPolls();
    // Most polls take one or none, and setting a loop up would cost more than that one.
    if (count > 0) {
      copy(0);
      for (int index = 1; index < count; index++) {
        copy(index);
      }
    }
    return this;
  }

  private void copy(int index) {
    if (theirs[index] == null) {
      theirs[index] = new IbvWC();
    }
    WorkCompletion from = ours[index];
    IbvWC to = theirs[index];
    to.setWr_id(from.getWorkRequestId());
    to.setStatus(from.getStatus().getValue());
    to.setOpcode(from.getOpcode().getValue());
    to.setVendor_err(from.getVendorError());
    to.setByte_len(from.getByteLength());
    to.setImm_data(Requests.swapImmediate(from.getImmediateData()));
    to.setQp_num(from.getQueuePairNum());
    to.setWc_flags(from.getWorkCompletionFlags());
    // The other fields are a datagram's, and DiSNI has no way to send one.
  }

  @Override
  public int getPolls() {
    return poll.getPolls();
  }

  @Override
  public boolean isValid() {
    return poll.isValid();
  }

  @Override
  public SVCPollCq free() {
    poll.free();
    return this;
  }
}
