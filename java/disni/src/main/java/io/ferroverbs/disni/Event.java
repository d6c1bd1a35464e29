package io.ferroverbs.disni;

import com.ibm.disni.verbs.RdmaCmEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import java.io.IOException;

/** A connection event, with the status and the peer's parameters that DiSNI leaves out. */
final class Event extends RdmaCmEvent {
  Event(ConnectionEvent event, Id listener, Id id, Parameters parameters) throws IOException {
    super(event.getEventType().getValue(), listener, id);
    status = event.getStatus();
    conn = parameters;
  }
}
