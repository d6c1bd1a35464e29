package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import java.io.IOException;

/**
 * Makes a group's endpoints, for clients and for servers.
 *
 * @param <C> the type of the endpoints
 */
@FunctionalInterface
public interface RdmaEndpointFactory<C extends RdmaEndpoint> {
  /** Returns a new endpoint for this id. It has no queue pair until {@link RdmaEndpoint#init}. */
  C createEndpoint(ConnectionId id) throws IOException;
}
