package io.ferroverbs.examples;

import static io.ferroverbs.examples.Jvms.PATIENCE;
import static io.ferroverbs.examples.Jvms.inTime;
import static io.ferroverbs.examples.Jvms.require;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Layout;
import io.ferroverbs.transfer.Peer;
import io.ferroverbs.transfer.RemoteRegion;
import io.ferroverbs.transfer.Request;
import io.ferroverbs.transfer.Share;
import io.ferroverbs.transfer.Strategy;
import io.ferroverbs.transfer.Worker;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Locale;
import java.util.stream.LongStream;

/**
 * Reads one column and one tile of a matrix that lies, row after row, in another process's mapped
 * file. It prints each plan, and the time with and without sieving.
 */
public final class Columns {
  private static final int ROWS = 4096;
  private static final int COLUMNS = 32;
  private static final long CELL = Long.BYTES;
  private static final int ROUNDS = 3;
  private static final long MATRIX = 1;
  private static final long DONE = 2;

  private record Part(String name, int top, int left, int height, int width) {
    Layout layout() {
      return Layout.strided(height, width * CELL, COLUMNS * CELL).at(cell(0) * CELL);
    }

    /** Returns where its nth cell lies in the matrix, which is also what the cell holds. */
    long cell(int n) {
      return (long) (top + n / width) * COLUMNS + left + n % width;
    }
  }

  private Columns() {}

  /** Takes an address of this host, or else uses loopback. */
  public static void main(String[] arguments) throws InterruptedException {
    Jvms.play(Columns.class, arguments, Columns::serve, (owner, number) -> read(owner));
  }

  private static void serve(InetSocketAddress anyPort, Jvms readers) throws IOException {
    ByteBuffer cells = ByteBuffer.allocate(ROWS * COLUMNS * Long.BYTES);
    LongStream.range(0, ROWS * COLUMNS).forEach(cells::putLong);
    Path file = Files.write(Files.createTempFile("matrix", ".bin"), cells.array());
    try (Worker worker = Worker.open();
        MemoryRegion matrix =
            worker.getProtectionDomain().mapMemoryRegion(file, 0, cells.capacity(), 0);
        Share share =
            worker.share(matrix, 0, cells.capacity(), MemoryRegion.IBV_ACCESS_REMOTE_READ)) {
      readers.start(worker.listen(anyPort));
      Peer reader = inTime(worker.accept(PATIENCE));
      reader.send(MATRIX, share.getRemote().toBytes());
      reader.receive(DONE);
    } finally {
      Files.delete(file);
    }
  }

  private static void read(InetSocketAddress address) throws IOException {
    try (Worker worker = Worker.open()) {
      Peer owner = worker.connect(address);
      RemoteRegion matrix = RemoteRegion.fromBytes(owner.receive(MATRIX).getBytes());
      compare(owner, matrix, new Part("a column", 0, 5, ROWS, 1));
      compare(owner, matrix, new Part("a tile", 1000, 8, 1024, 16));
      owner.send(DONE, new byte[0]);
    }
  }

  private static void compare(Peer owner, RemoteRegion matrix, Part part) throws IOException {
    System.out.printf("%s of %d by %d cells%n", part.name, part.height, part.width);
    try (MemoryRegion into = owner.getWorker().allocatePrivate(part.layout().getSize())) {
      Request get =
          owner
              .getWorker()
              .newRequest()
              .setMemory(into)
              .setRemote(matrix)
              .setRemoteLayout(part.layout());
      // Null leaves the choice to the planner.
      for (Strategy strategy : Arrays.asList(null, Strategy.BLOCKS)) {
        get.setStrategy(strategy);
        long best = Long.MAX_VALUE;
        for (int round = 0; round < ROUNDS; round++) {
          long start = System.nanoTime();
          get.get(owner).await();
          best = Math.min(best, System.nanoTime() - start);
          verifyAndClear(part, into.getBuffer().asLongBuffer());
        }
        System.out.printf(
            Locale.ROOT,
            "  %s: %.3f ms, verified%n%s",
            strategy == null ? "as planned" : "unsieved",
            best / 1e6,
            get.explainGet(owner).toString().indent(4));
      }
    }
  }

  private static void verifyAndClear(Part part, LongBuffer cells) throws IOException {
    for (int n = 0; n < cells.limit(); n++) {
      require(cells.get(n) == part.cell(n), "a cell is wrong");
      cells.put(n, -1);
    }
  }
}
