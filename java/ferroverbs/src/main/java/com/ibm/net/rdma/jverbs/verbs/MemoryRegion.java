package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeMemory;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.concurrent.atomic.AtomicReference;

/** Memory that the device may use, and that peers may reach by its address and remote key. */
public final class MemoryRegion implements AutoCloseable {
  /** Receives, reads and atomic results may land in it. The device may always read it. */
  public static final int IBV_ACCESS_LOCAL_WRITE = Abi.ACCESS_LOCAL_WRITE;

  /** Peers may write it. Needs local write access. */
  public static final int IBV_ACCESS_REMOTE_WRITE = Abi.ACCESS_REMOTE_WRITE;

  /** Peers may read it. */
  public static final int IBV_ACCESS_REMOTE_READ = Abi.ACCESS_REMOTE_READ;

  /** Peers may run atomic operations on it. Needs local write access. */
  public static final int IBV_ACCESS_REMOTE_ATOMIC = Abi.ACCESS_REMOTE_ATOMIC;

  /** Memory windows may be bound to it. Accepted, though this library offers no such windows. */
  public static final int IBV_ACCESS_MW_BIND = Abi.ACCESS_WINDOW_BIND;

  /** Its pages are not pinned, but faulted in when they are needed. */
  public static final int IBV_ACCESS_ON_DEMAND = Abi.ACCESS_ON_DEMAND;

  private final ProtectionDomain domain;
  final Handle handle;
  private final long[] record;
  private final int access;
  private final boolean writable;
  private volatile ByteBuffer registered;

  private MemoryRegion(
      ProtectionDomain domain,
      long[] record,
      int access,
      boolean writable,
      ByteBuffer buffer,
      Object arena) {
    this.domain = domain;
    this.record = record;
    this.access = access;
    this.writable = writable;
    registered = buffer == null ? null : buffer.duplicate().clear();
    long value = record[Abi.REGION_HANDLE];
    Runnable forgetKey =
        domain.getContext().noteKey(getLocalKey(), domain.handle.value(), value, access);
    // The buffer must outlive the registration even if this object is collected first.
    AtomicReference<ByteBuffer> inUse = new AtomicReference<>(buffer);
    handle =
        new Handle(
            value,
            () -> {
              inUse.set(null);
              Buffers.release(arena);
              forgetKey.run();
            });
    domain.regions.add(this);
  }

  /** For memory that the library mapped. */
  static MemoryRegion owning(ProtectionDomain domain, long[] record, int access, boolean writable) {
    return new MemoryRegion(domain, record, access, writable, null, null);
  }

  /** For a user's buffer, whose hold on an arena it takes over, or for a raw range. */
  static MemoryRegion borrowing(
      ProtectionDomain domain, long[] record, int access, ByteBuffer buffer, Object arena) {
    return new MemoryRegion(domain, record, access, false, buffer, arena);
  }

  /** Returns the address of the first byte. */
  public long getAddress() {
    return record[Abi.REGION_ADDRESS];
  }

  /**
   * Returns the address of index 0 of a direct buffer that lies within the region, such as a slice.
   * The buffer's position is not added.
   */
  public long getAddress(ByteBuffer slice) {
    if (!Checks.given("the slice", slice).isDirect()) {
      throw new IllegalArgumentException("the slice is on the heap, so it lies in no region");
    }
    long address = NativeMemory.addressOf(slice);
    requireWithin("the slice", address - getAddress(), slice.capacity());
    return address;
  }

  /**
   * Returns the length in bytes.
   *
   * @throws IllegalStateException if it needs {@link #getLongLength}
   */
  public int getLength() {
    if (getLongLength() > Integer.MAX_VALUE) {
      throw new IllegalStateException(
          "the region has " + getLongLength() + " bytes, too many for an int. Use getLongLength");
    }
    return (int) getLongLength();
  }

  /** Returns the length in bytes, which may exceed 2 GiB. */
  public long getLongLength() {
    return record[Abi.REGION_SIZE];
  }

  /** Returns a new buffer over the whole region, as {@link #getBuffer(long, int)} does. */
  public ByteBuffer getBuffer() throws IOException {
    if (getLongLength() > Integer.MAX_VALUE) {
      throw new IllegalStateException(
          "the region has " + getLongLength() + " bytes, too many for one buffer. Give a range");
    }
    return getBuffer(0, getLength());
  }

  /**
   * Returns a new big-endian buffer over part of the region. A region registered by address has
   * none.
   *
   * <p>The buffer stays safe to touch after the close. If the library allocated or mapped the
   * memory, it then shows zeroes, and neither a peer nor the file sees what is written to it.
   */
  public ByteBuffer getBuffer(long offset, int length) throws IOException {
    requireWithin("the buffer", offset, length);
    ByteBuffer whole = registered;
    if (whole != null) {
      return whole.slice((int) offset, length);
    }
    long pages = handle.call(NativeMemory::holdPages);
    ByteBuffer window = NativeMemory.view(getAddress() + offset, length);
    // Every slice, duplicate and view of a buffer refers to the buffer that it came from.
    Handle.releaseAfter(window, pages);
    return writable ? window : window.asReadOnlyBuffer();
  }

  private void requireWithin(String what, long offset, int length) {
    if (offset < 0 || length < 0 || offset > getLongLength() - length) {
      throw new IllegalArgumentException(
          what
              + " of "
              + length
              + " bytes at offset "
              + offset
              + " is not within the region's "
              + getLongLength()
              + " bytes");
    }
  }

  /** Returns the key by which this process's requests name the region. */
  public int getLocalKey() {
    return (int) record[Abi.REGION_LOCAL_KEY];
  }

  /** Returns the key by which peers name the region. */
  public int getRemoteKey() {
    return (int) record[Abi.REGION_REMOTE_KEY];
  }

  /** Returns the access that it was registered with. */
  public int getAccess() {
    return access;
  }

  /** Returns the device. */
  public VerbsContext getContext() {
    return domain.getContext();
  }

  /** Returns the domain that it belongs to. */
  public ProtectionDomain getProtectionDomain() {
    return domain;
  }

  /** Returns a number that no other open resource of this process has. */
  public int getHandle() {
    return (int) handle.value();
  }

  /** Tells whether the region is deregistered. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /**
   * Deregisters the region. From then on no peer changes the memory, and requests on it fail. An
   * open request of the transfer layer that uses it is cancelled or, if it has begun, ends its
   * connection.
   */
  @Override
  public void close() {
    handle.close();
    registered = null;
    domain.regions.remove(this);
  }
}
