package io.ferroverbs.spark;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.concurrent.atomic.AtomicInteger;

/** The open files of one map task: its blocks end to end, and the offsets between them. */
final class MapOutput implements AutoCloseable {
  record Id(int shuffle, long map) {}

  record Paths(Path index, Path data) {}

  private final Paths paths;
  private final FileChannel index;
  private final FileChannel data;
  private final AtomicInteger users = new AtomicInteger(1);

  MapOutput(Paths paths) throws IOException {
    this.paths = paths;
    index = FileChannel.open(paths.index);
    try {
      data = FileChannel.open(paths.data);
    } catch (IOException failure) {
      index.close();
      throw failure;
    }
  }

  /** Keeps it open until one more close. */
  MapOutput retain() {
    users.incrementAndGet();
    return this;
  }

  /** Returns where a reducer's block begins, which is where the one before it ends. */
  long offsetOf(int reducer) throws IOException {
    ByteBuffer offset = ByteBuffer.allocate(Long.BYTES);
    readFully(index, paths.index, (long) reducer * Long.BYTES, offset);
    return offset.getLong(0);
  }

  void read(long offset, ByteBuffer into) throws IOException {
    readFully(data, paths.data, offset, into);
  }

  private static void readFully(FileChannel file, Path path, long offset, ByteBuffer into)
      throws IOException {
    for (long end = offset + into.remaining(); into.hasRemaining(); ) {
      if (file.read(into, end - into.remaining()) < 0) {
        throw new EOFException(path + " has less than " + end + " bytes");
      }
    }
  }

  @Override
  public void close() throws IOException {
    if (users.decrementAndGet() == 0) {
      try (index) {
        data.close();
      }
    }
  }
}
