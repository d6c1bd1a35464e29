package io.ferroverbs.examples;

import static com.ibm.net.rdma.jverbs.verbs.MemoryRegion.IBV_ACCESS_REMOTE_WRITE;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Notice;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Share;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.concurrent.ThreadLocalRandom;

/**
 * A client of a {@link BlockServer}, for one thread at a time. Every call is safe to repeat, so one
 * that times out or loses its connection is tried again.
 */
public final class BlockClient implements AutoCloseable {
  private static final int ATTEMPTS = 5;
  private static final long FIRST_PAUSE_MILLIS = 50;

  private interface Attempt<T> {
    T make(long call) throws IOException;
  }

  private final Worker worker;
  private final InetSocketAddress address;
  private final Duration timeout;
  private Peer server;

  /** Where the server puts values. It has no remote rights but those of a call's share. */
  private MemoryRegion landing;

  private long calls;

  /** It connects with its first call. The timeout is for each step of an attempt. */
  public BlockClient(InetSocketAddress address, byte[] secret, String tenant, Duration timeout)
      throws IOException {
    this.address = address;
    this.timeout = timeout;
    byte[] name = tenant.getBytes(UTF_8);
    worker =
        Worker.open(
            new WorkerOptions().setSecret(secret).setIntroduction(name).setTimeout(timeout));
  }

  /** Gives a key a value of up to 64 KiB. */
  public void set(long key, byte[] value) throws IOException {
    if (value.length > Blocks.LONGEST) {
      throw new IllegalArgumentException("a value has at most " + Blocks.LONGEST + " bytes");
    }
    retry(call -> isPresent(ask(Blocks.SET, call, key, value).getInt()));
  }

  /** Takes a key's value away, if it has one. */
  public void delete(long key) throws IOException {
    retry(call -> isPresent(ask(Blocks.DELETE, call, key, new byte[0]).getInt()));
  }

  /** Has the server put a key's value here. Returns null if there is none. */
  public byte[] get(long key) throws IOException {
    return retry(call -> fetch(call, key));
  }

  /** Reads part of a key's value from the server's memory. Returns null if there is none. */
  public byte[] read(long key, int offset, int length) throws IOException {
    return retry(call -> readLeased(call, key, offset, length));
  }

  private byte[] fetch(long call, long key) throws IOException {
    ByteBuffer id;
    try (Share share = worker.share(landing, 0, Blocks.LONGEST, IBV_ACCESS_REMOTE_WRITE)) {
      send(Blocks.GET, call, key, share.getRemote().toBytes());
      do {
        Notice notice = server.probe(timeout);
        if (notice == null) {
          // A put that came after the share has gone would end the connection anyway.
          server.abort();
          throw timedOut();
        }
        id = ByteBuffer.wrap(notice.getIdBytes());
      } while (id.getLong() != call);
    }
    int status = id.getInt();
    if (!isPresent(status)) {
      return null;
    }
    byte[] value = new byte[status];
    landing.getBuffer().get(value);
    return value;
  }

  private byte[] readLeased(long call, long key, int offset, int length) throws IOException {
    ByteBuffer reply = ask(Blocks.LEASE, call, key, new byte[0]);
    if (!isPresent(reply.getInt())) {
      return null;
    }
    byte[] share = Arrays.copyOfRange(reply.array(), reply.position(), reply.limit());
    byte[] part = new byte[length];
    Request get = worker.newRequest().setMemory(part).setRemoteId(call);
    finish(get.setRemote(RemoteRegion.fromBytes(share), offset).get(server));
    return part;
  }

  private ByteBuffer ask(long kind, long call, long key, byte[] body) throws IOException {
    send(kind, call, key, body);
    Message reply = null;
    try {
      reply = server.receive(call, timeout);
    } finally {
      if (reply == null) {
        // It may yet come, and would then wait for ever.
        server.discard(call);
      }
    }
    if (reply == null) {
      throw timedOut();
    }
    return ByteBuffer.wrap(reply.getBytes());
  }

  private void send(long kind, long call, long key, byte[] body) throws IOException {
    ByteBuffer header = ByteBuffer.allocate(Blocks.HEADER).putLong(call).putLong(key).flip();
    finish(worker.newRequest().setMemory(header, ByteBuffer.wrap(body)).send(server, kind));
  }

  /** However this ends, the request has let go of its memory. */
  private void finish(Request request) throws IOException {
    try {
      if (!request.await(timeout)) {
        throw timedOut();
      }
    } finally {
      if (!request.isDone()) {
        server.abort();
      }
    }
  }

  private static boolean isPresent(int status) throws IOException {
    if (status == Blocks.FULL || status == Blocks.STOPPING) {
      throw new IOException(
          status == Blocks.FULL ? "the server is full" : "the server is stopping");
    }
    return status != Blocks.ABSENT;
  }

  private IOException timedOut() {
    return new IOException(address + " has not answered within " + timeout.toMillis() + " ms");
  }

  private <T> T retry(Attempt<T> attempt) throws IOException {
    for (int made = 1; ; made++) {
      try {
        connect();
        return attempt.make(++calls);
      } catch (IOException failure) {
        boolean isDenied =
            failure instanceof VerbsException it && it.getKind() == VerbsException.Kind.DENIED;
        if (made == ATTEMPTS || isDenied || failure instanceof InterruptedIOException) {
          throw failure;
        }
      }
      pause(FIRST_PAUSE_MILLIS << made);
    }
  }

  private void connect() throws IOException {
    // An idle worker has yet to notice that its server has gone.
    worker.progress();
    if (server != null && !server.isConnected()) {
      // What was lost with it has been asked again, so the worker's close need not report it.
      server.abort();
      server = null;
    }
    server = server == null ? worker.connect(address) : server;
    // The first connection chooses the device, so this comes after.
    landing = landing == null ? worker.allocatePrivate(Blocks.LONGEST) : landing;
  }

  /** By a random share of the time, so that a server's clients do not all come back at once. */
  private static void pause(long longestMillis) throws InterruptedIOException {
    try {
      Thread.sleep(ThreadLocalRandom.current().nextLong(longestMillis / 2, longestMillis));
    } catch (InterruptedException interrupt) {
      Thread.currentThread().interrupt();
      throw new InterruptedIOException("the wait to try again was interrupted");
    }
  }

  /** Ends its connection as a broken link would. */
  void cutConnection() {
    server.abort();
  }

  @Override
  public void close() throws IOException {
    MemoryRegion memory = landing;
    try (memory) {
      worker.close();
    }
  }
}
