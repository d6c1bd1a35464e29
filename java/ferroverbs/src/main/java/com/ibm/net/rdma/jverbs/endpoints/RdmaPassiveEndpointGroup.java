package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;

/**
 * A group whose user polls. Each endpoint has a completion queue of its own, {@link
 * RdmaEndpoint#getCompletionQueue}, with room for all of its requests.
 *
 * @param <C> the type of the endpoints
 */
public class RdmaPassiveEndpointGroup<C extends RdmaEndpoint> extends RdmaEndpointGroup<C> {
  /** Starts the connection thread, which is the only one. */
  public RdmaPassiveEndpointGroup(RdmaEndpointFactory<C> factory) throws IOException {
    super(factory);
  }

  /** Creates a queue with no channel, which is closed with the endpoint. */
  @Override
  protected CompletionQueue getCompletionQueue(C endpoint) throws IOException {
    VerbsContext device = endpoint.getConnectionId().getVerbsContext();
    CompletionQueue queue =
        device.createCompletionQueue(null, Math.max(1, completionsOf(endpoint)), 0);
    endpoint.onClose(queue::close);
    return queue;
  }
}
