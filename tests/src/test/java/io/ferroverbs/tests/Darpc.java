package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.darpc.DaRPCClientEndpoint;
import com.ibm.darpc.DaRPCClientGroup;
import com.ibm.darpc.DaRPCMessage;
import com.ibm.darpc.DaRPCServerEndpoint;
import com.ibm.darpc.DaRPCServerEvent;
import com.ibm.darpc.DaRPCServerGroup;
import com.ibm.darpc.DaRPCService;
import com.ibm.darpc.DaRPCStream;
import com.ibm.disni.RdmaServerEndpoint;
import com.ibm.disni.util.NativeAffinity;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;

/**
 * A DaRPC service that checks every byte, and with a port as second argument its clients. Sizes lie
 * on both sides of the inline limit, so each prepared send keeps changing its length and its flags.
 */
final class Darpc implements DaRPCService<Darpc.Payload, Darpc.Payload> {
  static final int CALLS = 20_000;

  private static final int CLIENTS = 2;
  private static final int DEPTH = 16;
  private static final int INLINE_BYTES = 128;
  private static final int MOST_BYTES = 2 * INLINE_BYTES;
  private static final int TIMEOUT = 50;

  /** A number, and bytes that follow from it. */
  static final class Payload implements DaRPCMessage {
    private int number;
    private byte[] bytes = {};

    private static byte[] bytesOf(int number) {
      Random dice = new Random(number);
      byte[] bytes = new byte[dice.nextInt(MOST_BYTES + 1)];
      dice.nextBytes(bytes);
      return bytes;
    }

    Payload fill(int value) {
      number = value;
      bytes = bytesOf(value);
      return this;
    }

    int check() {
      assertArrayEquals(bytesOf(number), bytes);
      return number;
    }

    @Override
    public int write(ByteBuffer buffer) {
      buffer.putInt(number).putInt(bytes.length).put(bytes);
      return 2 * Integer.BYTES + bytes.length;
    }

    @Override
    public void update(ByteBuffer buffer) {
      number = buffer.getInt();
      bytes = new byte[buffer.getInt()];
      buffer.get(bytes);
    }

    @Override
    public int size() {
      return 2 * Integer.BYTES + MOST_BYTES;
    }
  }

  private final long processor = Long.lowestOneBit(NativeAffinity.getAffinity());
  private final AtomicInteger checked = new AtomicInteger();
  private final CountDownLatch gone = new CountDownLatch(CLIENTS);

  public static void main(String[] arguments) throws Exception {
    Thread.setDefaultUncaughtExceptionHandler(
        (thread, failure) -> {
          failure.printStackTrace();
          System.exit(1);
        });
    if (arguments.length == 1) {
      new Darpc().serve(new InetSocketAddress(arguments[0], 0));
    } else {
      new Darpc().call(new InetSocketAddress(arguments[0], Integer.parseInt(arguments[1])));
    }
  }

  private void serve(InetSocketAddress address) throws Exception {
    long[] affinities = {processor};
    DaRPCServerGroup<Payload, Payload> group =
        DaRPCServerGroup.createServerGroup(
            this, affinities, TIMEOUT, INLINE_BYTES, false, 2 * DEPTH, 2 * DEPTH, DEPTH, CLIENTS);
    RdmaServerEndpoint<?> listener = group.createServerEndpoint().bind(address, CLIENTS);
    for (int client = 0; client < CLIENTS; client++) {
      listener.accept();
    }
    gone.await();
    group.close();
    System.out.println("checked " + checked + " requests");
  }

  private void call(InetSocketAddress address) throws Exception {
    DaRPCClientGroup<Payload, Payload> group =
        DaRPCClientGroup.createClientGroup(this, TIMEOUT, INLINE_BYTES, DEPTH, DEPTH);
    List<DaRPCStream<Payload, Payload>> streams = new ArrayList<>();
    for (int client = 0; client < CLIENTS; client++) {
      DaRPCClientEndpoint<Payload, Payload> endpoint = group.createEndpoint();
      endpoint.connect(address, Fixtures.PATIENCE);
      streams.add(endpoint.createStream());
    }
    Queue<Future<Payload>> open = new ArrayDeque<>();
    for (int sent = 0; checked.get() < CALLS; ) {
      if (sent < CALLS && open.size() < DEPTH) {
        open.add(
            streams.get(sent % CLIENTS).request(new Payload().fill(sent++), new Payload(), false));
      } else {
        assertEquals(~checked.getAndIncrement(), open.remove().get().check());
      }
    }
    group.close();
    System.out.println("checked " + checked + " answers");
  }

  @Override
  public void processServerEvent(DaRPCServerEvent<Payload, Payload> event) throws IOException {
    if (checked.getAndIncrement() == 0) {
      assertEquals(processor, NativeAffinity.getAffinity());
    }
    event.getSendMessage().fill(~event.getReceiveMessage().check());
    event.triggerResponse();
  }

  @Override
  public Payload createRequest() {
    return new Payload();
  }

  @Override
  public Payload createResponse() {
    return new Payload();
  }

  @Override
  public void open(DaRPCServerEndpoint<Payload, Payload> endpoint) {}

  @Override
  public void close(DaRPCServerEndpoint<Payload, Payload> endpoint) {
    gone.countDown();
  }
}
