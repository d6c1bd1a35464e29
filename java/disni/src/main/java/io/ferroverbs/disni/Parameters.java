package io.ferroverbs.disni;

import com.ibm.disni.verbs.RdmaConnParam;
import com.ibm.net.rdma.jverbs.cm.ConnectionEvent;
import com.ibm.net.rdma.jverbs.cm.ConnectionParameter;
import io.ferroverbs.RawMemory;
import java.io.IOException;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** What a peer passed to connect, accept or reject. */
final class Parameters extends RdmaConnParam {
  private static final int MOST_IN_A_BYTE = 255;

  /** The memory behind the address, or null if there is no private data. */
  private final ByteBuffer privateData;

  Parameters(ConnectionEvent event) {
    byte[] bytes = event.getPrivateData();
    privateData = bytes.length == 0 ? null : ByteBuffer.allocateDirect(bytes.length).put(bytes);
    private_data_addr = privateData == null ? 0 : RawMemory.addressOf(privateData);
    private_data_len = unsigned(bytes.length);
    responder_resources = unsigned(event.getResponderResources());
    initiator_depth = unsigned(event.getInitiatorDepth());
  }

  private static byte unsigned(int value) {
    return (byte) Math.min(value, MOST_IN_A_BYTE);
  }

  boolean hasPrivateData() {
    return privateData != null;
  }

  /** The read depths stay at the device's maximum, as DiSNI has them. */
  static ConnectionParameter toOurs(RdmaConnParam asked) throws IOException {
    ConnectionParameter ours = new ConnectionParameter();
    ours.setRetryCount(retries(asked.getRetry_count(), ours.getRetryCount()));
    ours.setRnrRetryCount(retries(asked.getRnr_retry_count(), ours.getRnrRetryCount()));
    if (asked.getPrivate_data() != 0) {
      byte[] bytes = new byte[Byte.toUnsignedInt(asked.getPrivate_data_len())];
      RawMemory.read(asked.getPrivate_data(), bytes);
      Reference.reachabilityFence(asked);
      ours.setPrivateData(bytes);
    }
    return ours;
  }

  /**
   * Zero is what a program has if it sets nothing. Taken at its word, it would end the connection
   * at one lost packet or one late receive. The kernel reduces a greater count than the most.
   */
  private static int retries(byte asked, int most) {
    return asked == 0 ? most : Math.min(Byte.toUnsignedInt(asked), most);
  }
}
