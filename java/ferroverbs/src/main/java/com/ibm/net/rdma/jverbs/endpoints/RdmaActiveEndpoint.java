package com.ibm.net.rdma.jverbs.endpoints;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import java.io.IOException;

/** An endpoint to which its group delivers completions. */
public abstract class RdmaActiveEndpoint extends RdmaEndpoint {
  /** For a factory, which passes on the id that it was given. */
  public RdmaActiveEndpoint(RdmaActiveEndpointGroup<?> group, ConnectionId id) throws IOException {
    super(group, id);
  }

  /**
   * Takes one completion, successful or not, on a completion thread that other endpoints share. The
   * object is reused afterwards, so clone it to keep it. An exception closes the endpoint.
   */
  public abstract void dispatchCqEvent(WorkCompletion completion) throws IOException;
}
