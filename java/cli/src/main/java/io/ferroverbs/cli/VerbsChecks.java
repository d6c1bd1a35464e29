package io.ferroverbs.cli;

import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_ATOMIC_FETCH_AND_ADD;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_READ;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_RDMA_WRITE_WITH_IMM;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND;
import static com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode.IBV_WR_SEND_WITH_IMM;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.endpoints.RdmaServerEndpoint;
import com.ibm.net.rdma.jverbs.verbs.CompletionStatusException;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute.Capability;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PostReceiveMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;

/**
 * The self-test of the verbs. The server opens its inbox to the client, and answers each receive
 * with its length and immediate data.
 */
final class VerbsChecks extends Connection {
  private static final int LONGEST = 100_000;
  private static final int ANSWER = 2 * Integer.BYTES;
  private static final int IMMEDIATE = 0x0102_0304;

  interface Body {
    /** Returns what it found. */
    String run(VerbsChecks client) throws IOException;
  }

  record Step(String name, Capability needs, Body body) {}

  private MemoryRegion inbox;
  private MemoryRegion outbox;
  private PostReceiveMethod receive;

  VerbsChecks(Connections<?> group, ConnectionId id) throws IOException {
    super(group, id);
  }

  static List<Step> stepsFor(DeviceAttribute device) {
    Capability any = Capability.RELIABLE_CONNECTIONS;
    return Stream.of(
            new Step("queue pair", any, VerbsChecks::granted),
            new Step("send", any, it -> it.carry(IBV_WR_SEND)),
            new Step("write and read", any, it -> it.carry(IBV_WR_RDMA_WRITE)),
            new Step(
                "send immediate",
                Capability.SEND_WITH_IMMEDIATE,
                it -> it.carry(IBV_WR_SEND_WITH_IMM)),
            new Step(
                "write immediate",
                Capability.WRITE_WITH_IMMEDIATE,
                it -> it.carry(IBV_WR_RDMA_WRITE_WITH_IMM)),
            new Step("atomics", Capability.ATOMICS, VerbsChecks::add),
            new Step("protection", any, VerbsChecks::overreach),
            new Step("disconnect", any, VerbsChecks::flush))
        .filter(step -> device.supports(step.needs))
        .toList();
  }

  @Override
  byte[] prepare() throws IOException {
    int atomics =
        getProtectionDomain().getContext().queryDevice().supports(Capability.ATOMICS)
            ? MemoryRegion.IBV_ACCESS_REMOTE_ATOMIC
            : 0;
    inbox = allocate(LONGEST, atomics);
    outbox = allocate(LONGEST);
    receive = prepareReceives(1, inbox).executeOrThrow();
    return ByteBuffer.allocate(Long.BYTES + Integer.BYTES)
        .putLong(inbox.getAddress())
        .putInt(inbox.getRemoteKey())
        .array();
  }

  /** Serves one client after another, until the listener is closed. */
  static Void serve(RdmaServerEndpoint<VerbsChecks> listener) {
    while (!listener.isClosed()) {
      try (VerbsChecks connection = listener.accept()) {
        connection.answer();
      } catch (IOException ended) {
        // Each connection ends so. The client reports what has gone wrong.
      }
    }
    return null;
  }

  private void answer() throws IOException {
    for (long taken = 1; ; taken++) {
      awaitMessage(taken);
      outbox.getBuffer().putInt(lastLength()).putInt(lastImmediate());
      complete(prepareList(1, IBV_WR_SEND, outbox, ANSWER, null));
    }
  }

  private void awaitMessage(long number) throws IOException {
    await(() -> received() >= number);
    receive.executeOrThrow();
  }

  private Remote theirs(int offset) throws IOException {
    ByteBuffer shown = ByteBuffer.wrap(getPeerPrivateData());
    if (shown.remaining() < Long.BYTES + Integer.BYTES) {
      throw new IOException(
          peer() + " has sent only " + shown.remaining() + " bytes of private data");
    }
    return new Remote(shown.getLong() + offset, shown.getInt());
  }

  private String granted() {
    QueuePairLimit it = getQueuePair().getCap();
    return Subcommand.Result.format(
        "%d sends of %d elements or %d inline bytes, and %d receives of %d",
        it.getMaxSendWorkRequest(),
        it.getMaxSendSge(),
        it.getMaxInlineData(),
        it.getMaxReceiveWorkRequest(),
        it.getMaxReceiveSge());
  }

  /** Moves bytes to the server's inbox, inline where they fit, and reads them back. */
  private String carry(Opcode opcode) throws IOException {
    int inline = getQueuePair().getCap().getMaxInlineData();
    int immediate = opcode == IBV_WR_SEND || opcode == IBV_WR_RDMA_WRITE ? 0 : IMMEDIATE;
    for (int length : new int[] {0, 1, inline, inline + 1, LONGEST}) {
      byte[] sent = pattern(length);
      long answers = received();
      outbox.getBuffer().put(sent);
      complete(prepareList(1, opcode, outbox, length, theirs(0)).setImmediateData(0, immediate));
      if (opcode != IBV_WR_RDMA_WRITE) {
        awaitMessage(answers + 1);
        requireSame(
            ByteBuffer.allocate(ANSWER).putInt(length).putInt(immediate).array(),
            contents(inbox, ANSWER));
      }
      outbox.getBuffer().put(new byte[length]);
      complete(prepareList(1, IBV_WR_RDMA_READ, outbox, length, theirs(0)));
      requireSame(sent, contents(outbox, length));
    }
    return "from 0 to " + LONGEST + " bytes have come back";
  }

  private String add() throws IOException {
    // Adapters differ in the byte order of the word, and in this number both are the same.
    long addend = 0x0101_0101_0101_0101L;
    PostSendMethod add = prepareList(1, IBV_WR_ATOMIC_FETCH_AND_ADD, outbox, Long.BYTES, theirs(0));
    for (int earlier = 0; earlier < 3; earlier++) {
      complete(add.setCompareAdd(0, addend));
      requireSame(
          ByteBuffer.allocate(Long.BYTES).putLong(earlier * addend).array(),
          contents(outbox, Long.BYTES));
    }
    return "each addition has seen the one before";
  }

  private String overreach() throws IOException {
    try {
      complete(prepareList(1, IBV_WR_RDMA_READ, outbox, 2, theirs(LONGEST - 1)));
    } catch (CompletionStatusException | EOFException refused) {
      return "a read past a region's end fails: " + refused.getMessage();
    }
    throw new IOException("a read past a region's end has succeeded");
  }

  private String flush() throws IOException {
    disconnect();
    awaitFlush();
    return "the posted receive was flushed";
  }

  private static byte[] contents(MemoryRegion region, int length) throws IOException {
    byte[] bytes = new byte[length];
    region.getBuffer().get(bytes);
    return bytes;
  }

  static byte[] pattern(int length) {
    byte[] bytes = new byte[length];
    new Random(length).nextBytes(bytes);
    return bytes;
  }

  static void requireSame(byte[] expected, byte[] found) throws IOException {
    if (!Arrays.equals(expected, found)) {
      throw new IOException(
          expected.length
              + " bytes have come back changed, from byte "
              + Arrays.mismatch(expected, found));
    }
  }
}
