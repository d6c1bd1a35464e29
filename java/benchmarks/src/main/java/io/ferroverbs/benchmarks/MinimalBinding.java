package io.ferroverbs.benchmarks;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Posts and polls through {@code minimal.c}, and reads the completion where the driver left it. */
final class MinimalBinding {
  private static final int COMPLETION_BYTES = 48;

  private final ByteBuffer completion =
      ByteBuffer.allocateDirect(COMPLETION_BYTES).order(ByteOrder.nativeOrder());
  private final long queuePair;
  private final long queue;
  private final long request;
  private final long address;

  @SuppressWarnings("restricted")
  MinimalBinding() {
    System.loadLibrary("minimal");
    long[] addresses = new long[4];
    open(completion, addresses);
    queuePair = addresses[0];
    queue = addresses[1];
    request = addresses[2];
    address = addresses[3];
  }

  private static native void open(ByteBuffer completion, long[] addresses);

  private static native int post(long queuePair, long list);

  private static native int poll(long queue, int most, long into);

  void postAndPoll() {
    if (post(queuePair, request) != 0
        || poll(queue, 1, address) != 1
        || completion.getLong(0) != 0
        || completion.getInt(Long.BYTES) != 0) {
      throw new IllegalStateException("the send did not complete");
    }
  }
}
