package io.ferroverbs.cli;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static java.nio.charset.StandardCharsets.US_ASCII;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.function.Consumer;

/**
 * Either end of rping's protocol. In each round the client describes a source, which the server
 * reads, and then a sink, to which the server writes the text that it found. The server answers
 * each step with a message whose contents do not matter.
 */
final class PingConnection extends Connection {
  // rping's own range.
  static final int LEAST_SIZE = 23;
  static final int MOST_SIZE = 65_535;

  /** An address, a key and a length, all big-endian. */
  private static final int MESSAGE = 16;

  private MemoryRegion source;
  private MemoryRegion sink;
  private ByteBuffer sourceBytes;
  private ByteBuffer sinkBytes;
  private ByteBuffer incoming;
  private ByteBuffer outgoing;
  private PostReceiveMethod receive;
  private PostSendMethod send;
  private long taken;

  /** The text that came back, and how long the round took. */
  record Echo(String text, long nanos) {}

  PingConnection(Connections<?> group, ConnectionId id) throws IOException {
    super(group, id);
  }

  @Override
  byte[] prepare() throws IOException {
    source = allocate(MOST_SIZE);
    sink = allocate(MOST_SIZE);
    sourceBytes = source.getBuffer();
    sinkBytes = sink.getBuffer();
    MemoryRegion inbox = allocate(MESSAGE);
    MemoryRegion outbox = allocate(MESSAGE);
    incoming = inbox.getBuffer();
    outgoing = outbox.getBuffer();
    receive = prepareReceives(1, inbox).executeOrThrow();
    send = prepareList(1, IBV_WR_SEND, outbox, MESSAGE, null);
    return new byte[0];
  }

  /** Plays one round as the client. */
  Echo ping(long round, int size, boolean validate) throws IOException {
    byte[] sent = Arrays.copyOf(("rdma-ping-" + round + ": ").getBytes(US_ASCII), size);
    for (int index = textLength(sent); index < size; index++) {
      sent[index] = (byte) ('A' + (round + index) % ('z' - 'A' + 1));
    }
    sent[size - 1] = 0;
    sourceBytes.put(0, sent);
    long start = System.nanoTime();
    show(source, size);
    show(sink, size);
    long nanos = System.nanoTime() - start;
    byte[] echo = sunk(size);
    if (validate && !Arrays.equals(sent, echo)) {
      throw new IOException(
          "ping " + round + " came back changed, from byte " + Arrays.mismatch(sent, echo));
    }
    return new Echo(printable(echo), nanos);
  }

  private void show(MemoryRegion region, int size) throws IOException {
    outgoing.clear().putLong(region.getAddress()).putInt(region.getRemoteKey()).putInt(size);
    complete(send);
    takeMessage();
  }

  /** Serves until the client disconnects between two rounds, and returns how many there were. */
  long serve(Consumer<String> texts) throws IOException {
    for (long rounds = 0; ; rounds++) {
      try {
        takeMessage();
      } catch (EOFException finished) {
        return rounds;
      }
      int size = shownSize();
      copy(IBV_WR_RDMA_READ, size);
      byte[] found = sunk(size);
      post(send);
      takeMessage();
      copy(IBV_WR_RDMA_WRITE, Math.min(textLength(found) + 1, Math.min(size, shownSize())));
      post(send);
      texts.accept(printable(found));
    }
  }

  /** The peer sends nothing more until it is answered, so the message stays readable. */
  private void takeMessage() throws IOException {
    await(() -> received() > taken);
    taken++;
    if (lastLength() != MESSAGE) {
      throw new IOException(peer() + " is no rping: it sent " + lastLength() + " bytes, not 16");
    }
    receive.executeOrThrow();
  }

  private int shownSize() throws IOException {
    int size = incoming.getInt(Long.BYTES + Integer.BYTES);
    if (size < 1 || size > MOST_SIZE) {
      throw new IOException(peer() + " shows " + size + " bytes, but rping allows " + MOST_SIZE);
    }
    return size;
  }

  private void copy(SendWorkRequest.Opcode opcode, int length) throws IOException {
    Remote shown = new Remote(incoming.getLong(0), incoming.getInt(Long.BYTES));
    complete(prepareList(1, opcode, sink, length, shown));
  }

  private byte[] sunk(int size) {
    byte[] bytes = new byte[size];
    sinkBytes.get(0, bytes);
    return bytes;
  }

  private static int textLength(byte[] bytes) {
    int length = 0;
    while (length < bytes.length && bytes[length] != 0) {
      length++;
    }
    return length;
  }

  /** A peer's bytes must not steer the terminal. */
  private static String printable(byte[] bytes) {
    return new String(bytes, 0, textLength(bytes), US_ASCII).replaceAll("[^ -~]", "?");
  }
}
