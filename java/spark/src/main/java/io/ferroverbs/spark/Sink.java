package io.ferroverbs.spark;

import static io.ferroverbs.spark.FerroverbsPlugin.LOG;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.Unpooled;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.buffer.NettyManagedBuffer;
import org.apache.spark.network.shuffle.DownloadFile;
import org.apache.spark.network.shuffle.DownloadFileManager;
import org.apache.spark.network.shuffle.DownloadFileWritableChannel;
import org.apache.spark.network.util.TransportConf;

/** Where the pieces of one block go. */
interface Sink {
  /** Takes the next piece from a chunk. */
  void add(ByteBuf chunk, int length) throws IOException;

  /** Returns the whole block, for the caller to release. */
  ManagedBuffer finish() throws IOException;

  /** Frees what a block that never will be whole has taken. */
  void abandon();

  /** Keeps the pieces where they have landed. */
  final class InMemory implements Sink {
    private final List<ByteBuf> pieces = new ArrayList<>(1);

    InMemory(String block, long size) throws IOException {
      if (size > Integer.MAX_VALUE) {
        throw new IOException(block + " has " + size + " bytes, too many to fetch into memory");
      }
    }

    @Override
    public void add(ByteBuf chunk, int length) {
      pieces.add(chunk.readRetainedSlice(length));
    }

    @Override
    public ManagedBuffer finish() {
      return new NettyManagedBuffer(Unpooled.wrappedBuffer(pieces.toArray(ByteBuf[]::new)));
    }

    @Override
    public void abandon() {
      pieces.forEach(ByteBuf::release);
    }
  }

  /** Writes them to a file of Spark's, which it asks for when a request is large. */
  final class OnDisk implements Sink {
    private final DownloadFileManager manager;
    private final DownloadFile file;
    private final DownloadFileWritableChannel channel;

    OnDisk(DownloadFileManager manager, TransportConf transport) throws IOException {
      this.manager = manager;
      file = manager.createTempFile(transport);
      channel = file.openForWriting();
    }

    @Override
    public void add(ByteBuf chunk, int length) throws IOException {
      for (ByteBuffer bytes = chunk.readSlice(length).nioBuffer(); bytes.hasRemaining(); ) {
        channel.write(bytes);
      }
    }

    @Override
    public ManagedBuffer finish() throws IOException {
      ManagedBuffer block = channel.closeAndRead();
      // The task may have ended meanwhile.
      if (!manager.registerTempFileToClean(file)) {
        file.delete();
      }
      return block;
    }

    @Override
    public void abandon() {
      try {
        channel.close();
      } catch (IOException failure) {
        LOG.debug("{} did not close", file.path(), failure);
      }
      file.delete();
    }
  }
}
