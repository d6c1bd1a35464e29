package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.spark.Turns.Turn;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.PeerEvent;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.security.SecureRandom;
import java.time.Duration;
import java.util.Arrays;
import java.util.Optional;

/**
 * Serves an executor's shuffle blocks. Its loop takes requests, and never reads a file. Packers
 * read the blocks into slots, and send each as a message, which its receiver reads in place.
 */
final class BlockServer extends EventLoop {
  /** As many as Spark's own server has threads. */
  private static final int PACKERS = Math.min(8, Runtime.getRuntime().availableProcessors());

  private static final int LONGEST_CAUSE = 2000;

  private final Terms terms;
  private final MapOutputs outputs;
  private final Metrics metrics;
  private final long token = new SecureRandom().nextLong();
  private final byte[] inbox = new byte[Wire.LONGEST_REQUEST];
  private Request request;
  private Turns turns;
  private Contact contact;

  BlockServer(Terms terms, MapOutputs.Locator locator, Metrics metrics) throws IOException {
    super("server", Worker.open(terms.options().setAdmission(BlockServer::admit)));
    this.terms = terms;
    outputs = new MapOutputs(locator);
    this.metrics = metrics;
  }

  private static Optional<String> admit(InetSocketAddress from, byte[] version) {
    return Arrays.equals(version, new byte[] {Wire.VERSION})
        ? Optional.empty()
        : Optional.of(
            "this executor speaks only version " + Wire.VERSION + " of the shuffle protocol");
  }

  /** Starts to serve. If its port is taken it tries so many of the next, as Spark does. */
  void listen(InetAddress ip, int retries) throws IOException {
    int first = terms.settings().port();
    for (int port = first; contact == null; port++) {
      try {
        contact = new Contact(worker.listen(new InetSocketAddress(ip, port)), token);
      } catch (VerbsException refusal) {
        if (first == 0 || port >= Math.min(first + retries, 65535)) {
          throw refusal;
        }
      }
    }
    // The address has chosen the device, so only now can there be memory.
    turns = new Turns(new Slots(domain(), terms.settings().memory()), metrics);
    request = worker.newRequest().setMemory(inbox).receive(worker, Worker.ANY_TAG);
    start();
    for (int packer = 0; packer < PACKERS; packer++) {
      Daemons.create("packer-" + packer, this::pack).start();
    }
  }

  Contact contact() {
    return contact;
  }

  ProtectionDomain domain() {
    return worker.getProtectionDomain();
  }

  /** The whole domain's, which the fetcher shares. */
  long registeredBytes() {
    try {
      return worker.getCounters().getRegisteredBytes();
    } catch (IOException closed) {
      return 0;
    }
  }

  @Override
  void turn() throws IOException {
    for (; request.isDone(); request.receive(worker, Worker.ANY_TAG)) {
      if (request.getPeer() == null) {
        throw request.getFailure();
      }
      take(request.getPeer(), request.getTag());
    }
    for (PeerEvent event; (event = worker.nextEvent(Duration.ZERO)) != null; ) {
      if (event.getKind() == PeerEvent.Kind.CLOSED || event.getKind() == PeerEvent.Kind.LOST) {
        // This drops the requests that it has left.
        event.getPeer().abort();
      }
    }
  }

  private void take(Peer client, long tag) {
    long names = request.getLength() - Long.BYTES;
    if (request.getFailure() != null) {
      drop(client, request.getFailure().getMessage());
    } else if (tag <= 0 || names <= 0 || names % Wire.BLOCK_NAME != 0) {
      drop(client, "its request is garbled");
    } else if (ByteBuffer.wrap(inbox).getLong() != token) {
      drop(client, "its request is meant for another executor");
    } else {
      byte[] own = Arrays.copyOfRange(inbox, Long.BYTES, (int) request.getLength());
      if (!turns.add(client, new Reply(tag, ByteBuffer.wrap(own)))) {
        drop(client, "it has more than " + Wire.MOST_REQUESTS + " requests open");
      }
    }
  }

  private static void drop(Peer client, String why) {
    LOG.warn("ferroverbs drops the connection from {}: {}", client.getAddress(), why);
    client.abort();
  }

  @Override
  void sweep(long now) {
    outputs.clear();
    for (Peer client : turns.sweep(terms, now)) {
      drop(client, "it has stopped taking its chunks");
    }
  }

  @Override
  void finish(Throwable cause) {
    turns.close();
    outputs.close();
  }

  private void pack() {
    try {
      for (Turn turn; (turn = turns.next()) != null; ) {
        serve(turn);
      }
    } catch (InterruptedException interrupt) {
      LOG.error("a packer was interrupted, so this executor serves no more blocks by RDMA");
    } finally {
      // Clients then fail over, where they would have waited for a thread that is gone.
      close();
    }
  }

  private void serve(Turn turn) {
    Peer client = turn.peer();
    if (!client.isConnected()) {
      turns.end(turn);
      return;
    }
    Request send = worker.newRequest().setListener(done -> turns.end(turn));
    Reply reply = turn.reply();
    boolean isPacked = tryPack(turn, send);
    try {
      send.send(client, isPacked ? reply.tag : Wire.flip(reply.tag));
    } catch (IOException gone) {
      client.abort();
      turns.end(turn);
      return;
    }
    if (isPacked && !reply.isComplete()) {
      turns.resume(turn);
    }
  }

  /** Gives the send its chunk, or else the text of the failure. */
  private boolean tryPack(Turn turn, Request send) {
    try {
      if (turn.slot() == null) {
        throw turn.refusal();
      }
      ByteBuffer chunk = turn.slot().bytes.clear();
      turn.reply().fill(chunk, outputs, metrics);
      send.setMemory(turn.slot().region, 0, chunk.position());
      return true;
    } catch (IOException | RuntimeException failure) {
      LOG.warn("ferroverbs cannot serve blocks to {}", turn.peer().getAddress(), failure);
      String cause = failure.toString();
      send.setMemory(cause.substring(0, Math.min(cause.length(), LONGEST_CAUSE)).getBytes(UTF_8));
      return false;
    }
  }
}
