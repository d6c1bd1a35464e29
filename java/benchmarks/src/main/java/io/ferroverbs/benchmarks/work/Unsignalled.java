package io.ferroverbs.benchmarks.work;

import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.IOException;
import java.util.List;

/** Posts one request again and again, with a completion now and then to free its places. */
final class Unsignalled {
  private static final int SIGNAL_EVERY = 32;

  private final PostSendMethod quiet;
  private final PostSendMethod signalled;
  private int posted;

  Unsignalled(QueuePair queuePair, SendWorkRequest request) throws IOException {
    quiet = queuePair.preparePostSend(List.of(request));
    request.setSendFlags(SendWorkRequest.IBV_SEND_SIGNALED);
    signalled = queuePair.preparePostSend(List.of(request));
  }

  /** Returns whether a completion will follow. */
  boolean post() throws IOException {
    boolean signals = ++posted % SIGNAL_EVERY == 0;
    (signals ? signalled : quiet).executeOrThrow();
    return signals;
  }
}
