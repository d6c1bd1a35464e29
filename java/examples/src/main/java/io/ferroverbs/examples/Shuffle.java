package io.ferroverbs.examples;

import static io.ferroverbs.examples.Jvms.PATIENCE;
import static io.ferroverbs.examples.Jvms.inTime;
import static io.ferroverbs.examples.Jvms.require;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Message;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Share;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * Four processes exchange partitions all-to-all. Each shares with the others their ranges of its
 * keys, gets what it is offered, and revokes a share when the id of its reader arrives.
 */
public final class Shuffle {
  private static final int PROCESSES = 4;
  private static final int KEYS_EACH = 200_000;
  private static final long PORTS = 1;
  private static final long OFFER = 2;
  private static final int GETS = 0;

  private Shuffle() {}

  /** Takes an address of this host, or else uses loopback. */
  public static void main(String[] arguments) throws InterruptedException {
    Jvms.play(Shuffle.class, arguments, Shuffle::gather, Shuffle::join);
  }

  /** The first process learns where each of the others listens, and tells them all. */
  private static void gather(InetSocketAddress anyPort, Jvms others) throws IOException {
    try (Worker worker = Worker.open()) {
      InetSocketAddress own = worker.listen(anyPort);
      for (int rank = 1; rank < PROCESSES; rank++) {
        others.start(own);
      }
      ByteBuffer ports = ByteBuffer.allocate(PROCESSES * Integer.BYTES).putInt(own.getPort());
      List<Peer> joined = new ArrayList<>();
      for (int rank = 1; rank < PROCESSES; rank++) {
        Message port = inTime(worker.receive(tagOfPort(rank), PATIENCE));
        ports.put(port.getBytes());
        joined.add(port.getPeer());
      }
      for (Peer peer : joined) {
        peer.send(PORTS, ports.array());
      }
      shuffle(worker, 0, addresses(own, ports.array()));
    }
  }

  private static void join(InetSocketAddress first, int rank) throws IOException {
    try (Worker worker = Worker.open()) {
      int port = worker.listen(new InetSocketAddress(first.getAddress(), 0)).getPort();
      Peer gatherer = worker.connect(first);
      gatherer.send(tagOfPort(rank), ByteBuffer.allocate(Integer.BYTES).putInt(port).array());
      shuffle(worker, rank, addresses(first, gatherer.receive(PORTS).getBytes()));
    }
  }

  private static long tagOfPort(int rank) {
    return 100 + rank;
  }

  private static List<InetSocketAddress> addresses(InetSocketAddress host, byte[] ports) {
    ByteBuffer each = ByteBuffer.wrap(ports);
    return IntStream.range(0, PROCESSES)
        .mapToObj(rank -> new InetSocketAddress(host.getAddress(), each.getInt()))
        .toList();
  }

  private static void shuffle(Worker worker, int rank, List<InetSocketAddress> all)
      throws IOException {
    MemoryRegion own = worker.allocatePrivate((long) KEYS_EACH * Long.BYTES);
    LongBuffer sorted = own.getBuffer().asLongBuffer();
    Share[] offered = new Share[PROCESSES];
    for (int reader = 0; reader < PROCESSES; reader++) {
      if (reader != rank) {
        long[] keys = partition(rank, reader).toArray();
        long offset = (long) sorted.position() * Long.BYTES;
        sorted.put(keys);
        offered[reader] =
            worker.share(
                own, offset, (long) keys.length * Long.BYTES, MemoryRegion.IBV_ACCESS_REMOTE_READ);
        worker.connect(all.get(reader)).send(OFFER, offered[reader].getRemote().toBytes());
      }
    }

    List<MemoryRegion> fetched = new ArrayList<>();
    while (fetched.size() < PROCESSES - 1) {
      Message offer = inTime(worker.receive(OFFER, PATIENCE));
      RemoteRegion theirs = RemoteRegion.fromBytes(offer.getBytes());
      MemoryRegion into = worker.allocatePrivate(theirs.getLength());
      fetched.add(into);
      worker
          .newRequest()
          .setMemory(into)
          .setRemote(theirs)
          .setRemoteId(rank)
          .setGroup(GETS)
          .get(offer.getPeer());
    }

    int released = 0;
    for (; released < PROCESSES - 1; released++) {
      offered[(int) inTime(worker.probe(PATIENCE)).getId()].close();
    }
    worker.awaitGroup(GETS);
    System.out.printf(
        "process %d: released %d partitions, and holds %d keys, verified%n",
        rank, released, verify(rank, fetched));
  }

  /** The keys that one process has made, and that belong to another. */
  private static LongStream partition(int maker, int reader) {
    return new SplittableRandom(maker)
        .longs(KEYS_EACH)
        .filter(key -> Math.floorMod(key, PROCESSES) == reader);
  }

  /** Returns how many keys the process holds, once it has made them all again to compare. */
  private static int verify(int rank, List<MemoryRegion> fetched) throws IOException {
    LongStream held = partition(rank, rank);
    for (MemoryRegion region : fetched) {
      LongBuffer keys = region.getBuffer().asLongBuffer();
      held = LongStream.concat(held, IntStream.range(0, keys.limit()).mapToLong(keys::get));
    }
    long[] expected =
        LongStream.range(0, PROCESSES)
            .flatMap(maker -> partition((int) maker, rank))
            .sorted()
            .toArray();
    require(
        Arrays.equals(expected, held.sorted().toArray()), "process " + rank + " has wrong keys");
    return expected.length;
  }
}
