package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvContext;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;

/** A device, which stays open while the process runs. */
final class Context extends IbvContext {
  private static final Map<VerbsContext, Context> OPEN = new HashMap<>();

  final VerbsContext device;

  private Context(VerbsContext device, int key) throws IOException {
    super(key, device.queryDevice().getCompletionVectors());
    this.device = device;
  }

  static synchronized Context of(VerbsContext device) throws IOException {
    if (!OPEN.containsKey(device)) {
      // DiSNI keeps one domain for each command descriptor. Ours only tells the devices apart, so
      // it
      // is a number that no file has.
      OPEN.put(device, new Context(device, Integer.MAX_VALUE - OPEN.size()));
    }
    return OPEN.get(device);
  }

  /** Returns the operations that work on demand, as DiSNI's bits, or -1 if there are none. */
  int pagingOperations() {
    Set<DeviceAttribute.PagingOperation> operations =
        device.queryDevice().getPagingOperations(QueuePair.Type.IBV_QPT_RC);
    return operations.isEmpty() ? -1 : operations.stream().mapToInt(Context::bitOf).sum();
  }

  private static int bitOf(DeviceAttribute.PagingOperation operation) {
    return switch (operation) {
      case SEND -> IBV_ODP_SUPPORT_SEND;
      case RECEIVE -> IBV_ODP_SUPPORT_RECV;
      case WRITE -> IBV_ODP_SUPPORT_WRITE;
      case READ -> IBV_ODP_SUPPORT_READ;
      case ATOMIC -> IBV_ODP_SUPPORT_ATOMIC;
      default -> 0;
    };
  }

  /** Does nothing, since every id on the device shares this object. */
  @Override
  public void close() {}

  @Override
  public String toString() {
    return device.getDeviceName();
  }
}
