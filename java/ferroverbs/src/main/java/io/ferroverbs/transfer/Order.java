package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.access.VerbsAccess;
import java.nio.ByteBuffer;
import java.util.Objects;

/**
 * What is set on a request, and its translation for native code.
 *
 * <p>Setters take no lock, so each field is read once and checked afterwards: a race between
 * threads may give a wrong transfer, but never a wild address.
 */
final class Order {
  /** For a call that has no memory. Nothing is set on it. */
  static final Order NONE = new Order();

  /** A region, a direct buffer, an array, parts, or null. */
  Object memory;

  long offset;
  long length;
  int group = Abi.ABSENT;

  /** Null until it is needed, as programs make a new request for each message. */
  private Transfer transfer;

  /** What only a put or get has. */
  static final class Transfer {
    final Id localId = new Id();
    final Id remoteId = new Id();
    RemoteRegion remote;
    long displacement;
    Layout localLayout;
    Layout remoteLayout;
    Strategy strategy;
    boolean exclusive;

    private void clear() {
      localId.clear();
      remoteId.clear();
      remote = null;
      displacement = 0;
      localLayout = null;
      remoteLayout = null;
      strategy = null;
      exclusive = false;
    }

    private void write(Block block, long length) {
      RemoteRegion theirs = remote;
      Strategy forced = strategy;
      if (theirs != null) {
        theirs.write(block, Abi.ORDER_REMOTE);
      } else if (length > 0) {
        throw new IllegalArgumentException("the request has memory but no remote region");
      }
      block.putLong(Abi.ORDER_HAS_REMOTE, theirs == null ? 0 : 1);
      block.putLong(Abi.ORDER_DISPLACEMENT, displacement);
      block.putLong(Abi.ORDER_LOCAL_LAYOUT, Layout.handleOf(localLayout));
      block.putLong(Abi.ORDER_REMOTE_LAYOUT, Layout.handleOf(remoteLayout));
      block.putLong(Abi.ORDER_STRATEGY, forced == null ? Abi.ABSENT : forced.code);
      block.putLong(Abi.ORDER_EXCLUSIVE, exclusive ? 1 : 0);
      localId.write(block, Abi.ORDER_LOCAL_ID_LENGTH, Abi.ORDER_LOCAL_ID);
      remoteId.write(block, Abi.ORDER_REMOTE_ID_LENGTH, Abi.ORDER_REMOTE_ID);
    }
  }

  private static void checkWritable(boolean isReadOnly, int job) {
    if (isReadOnly
        && (job == Abi.JOB_GET || job == Abi.JOB_RECEIVE || job == Abi.JOB_RECEIVE_CLAIMED)) {
      throw new IllegalArgumentException("the buffer is read-only, and this would write to it");
    }
  }

  Transfer transfer() {
    Transfer own = transfer;
    if (own == null) {
      own = new Transfer();
      transfer = own;
    }
    return own;
  }

  void clear() {
    setMemory(null, 0, 0);
    group = Abi.ABSENT;
    if (transfer != null) {
      transfer.clear();
    }
  }

  void setMemory(Object memory, long offset, long length) {
    this.memory = memory;
    this.offset = offset;
    this.length = length;
  }

  /**
   * Returns the array or the parts that native code needs, or the direct buffer that must outlive
   * the request.
   */
  Object write(Block block, int job) {
    block.putLong(Abi.ORDER_JOB, job);
    block.putLong(Abi.ORDER_GROUP, group);
    if (job == Abi.JOB_PUT || job == Abi.JOB_GET) {
      transfer().write(block, length);
    }
    Object own = memory;
    long start = offset;
    long bytes = own == null ? 0 : length;
    long region = 0;
    boolean mapsFile = false;
    if (own instanceof MemoryRegion registered) {
      region = VerbsAccess.handle(registered).value();
      // The region keeps its own buffer, and ends its requests before it lets go of that.
      own = null;
    } else if (own instanceof ByteBuffer buffer) {
      checkWritable(buffer.isReadOnly(), job);
      start =
          Objects.checkFromIndexSize(start, bytes, buffer.capacity()) + Buffers.addressOf(buffer);
      mapsFile = Buffers.mapsFile(buffer);
    } else if (own instanceof Parts parts) {
      checkWritable(parts.isReadOnly, job);
      parts.copyHidden();
      bytes = parts.length;
    }
    block.putLong(Abi.ORDER_MAPS_FILE, mapsFile ? 1 : 0);
    block.putLong(Abi.ORDER_REGION, region);
    block.putLong(Abi.ORDER_START, start);
    block.putLong(Abi.ORDER_LENGTH, bytes);
    return own;
  }
}
