package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvCompChannel;
import com.ibm.net.rdma.jverbs.verbs.CompletionChannel;
import java.io.IOException;

/** A completion channel. */
final class Notifications extends IbvCompChannel {
  final CompletionChannel channel;

  Notifications(CompletionChannel channel) throws IOException {
    super(channel.getFD(), Context.of(channel.getContext()));
    this.channel = channel;
  }

  @Override
  public void close() {
    super.close();
    channel.close();
  }
}
