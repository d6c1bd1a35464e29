package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Buffers;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.NativeMemory;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * Groups the regions and queue pairs that may be used together.
 *
 * <p>It keeps its regions registered until each is closed, whether or not the program refers to
 * them. Access is a sum of the {@code IBV_ACCESS} constants of {@link MemoryRegion}.
 */
public final class ProtectionDomain implements AutoCloseable {
  private static final int WRITABLE =
      MemoryRegion.IBV_ACCESS_LOCAL_WRITE
          | MemoryRegion.IBV_ACCESS_REMOTE_WRITE
          | MemoryRegion.IBV_ACCESS_REMOTE_ATOMIC
          | MemoryRegion.IBV_ACCESS_MW_BIND;

  final Handle handle;
  final Set<MemoryRegion> regions = ConcurrentHashMap.newKeySet();
  private final VerbsContext context;

  /** Saves a look-up. If it is stale, a mistake is found by the device, and not when prepared. */
  private int lastUsedKey;

  ProtectionDomain(VerbsContext context, long handle) {
    this.context = context;
    this.handle = Handle.passive(handle);
  }

  /**
   * Prepares to register a direct buffer from index 0 to its capacity, whatever its position and
   * limit. Until the region is closed, it keeps the buffer reachable and its arena from closing.
   *
   * @throws IllegalStateException if the buffer's arena is closed, or confined to another thread
   */
  public RegisterMemoryRegionMethod registerMemoryRegion(ByteBuffer buffer, int access)
      throws IOException {
    Checks.direct(buffer);
    if (buffer.isReadOnly() && (access & WRITABLE) != 0) {
      throw new IllegalArgumentException("the buffer is read-only, but the access allows writing");
    }
    handle.requireOpen("register memory", "the protection domain");
    Buffers.release(Buffers.holdArena(buffer));
    return new RegisterMemoryRegionMethod(this, buffer, access);
  }

  /** Prepares to close a region of this domain. That works even after the domain is closed. */
  public DeregisterMemoryRegionMethod deregisterMemoryRegion(MemoryRegion mr) throws IOException {
    if (Checks.given("the region", mr).getProtectionDomain() != this) {
      throw Checks.foreign("deregister memory", "the region belongs to another protection domain");
    }
    return new DeregisterMemoryRegionMethod(mr);
  }

  /**
   * Allocates and registers zeroed memory, which {@link MemoryRegion#getBuffer} shows. It may
   * exceed 2 GiB. On {@code shm0} a peer reads and writes it directly, which is the fastest way
   * there.
   */
  public MemoryRegion allocateMemoryRegion(long length, int access) throws IOException {
    long[] region = handle.call(domain -> NativeMemory.allocate(domain, length, access));
    return MemoryRegion.owning(this, region, access, true);
  }

  /**
   * Maps and registers any range within a file, until the region is closed. Without {@link
   * MemoryRegion#IBV_ACCESS_LOCAL_WRITE} the file is opened and mapped read-only.
   */
  public MemoryRegion mapMemoryRegion(Path file, long offset, long length, int access)
      throws IOException {
    if (Checks.given("the file", file).getFileSystem() != FileSystems.getDefault()) {
      throw new IllegalArgumentException(file.toUri() + " is not a file of the operating system");
    }
    long[] region =
        handle.call(
            domain -> NativeMemory.mapFile(domain, file.toString(), offset, length, access));
    return MemoryRegion.owning(
        this, region, access, (access & MemoryRegion.IBV_ACCESS_LOCAL_WRITE) != 0);
  }

  /**
   * Registers memory by its address. <b>A mistake here can crash the JVM.</b> The whole range must
   * stay mapped, and writable if the access allows writing, until the region is closed.
   */
  public MemoryRegion unsafeRegisterMemoryRegion(long address, long length, int access)
      throws IOException {
    return MemoryRegion.borrowing(
        this, register(address, length, access, false), access, null, null);
  }

  MemoryRegion register(ByteBuffer buffer, int access) throws VerbsException {
    long address = NativeMemory.addressOf(buffer);
    Object arena = Buffers.holdArena(buffer);
    long[] region = null;
    try {
      region = register(address, buffer.capacity(), access, Buffers.mapsFile(buffer));
    } finally {
      if (region == null) {
        Buffers.release(arena);
      }
    }
    return MemoryRegion.borrowing(this, region, access, buffer, arena);
  }

  private long[] register(long address, long length, int access, boolean mapsFile)
      throws VerbsException {
    return handle.call(domain -> NativeMemory.register(domain, address, length, access, mapsFile));
  }

  /**
   * Creates a queue pair in the reset state, to be connected by hand with {@link QueuePair#modify}.
   */
  public QueuePair createQueuePair(QueuePairInitAttribute attribute) throws IOException {
    return new QueuePair(this, attribute, 0);
  }

  /** Creates a receive queue that several queue pairs can share. */
  public SharedReceiveQueue createSharedReceiveQueue(int maxWorkRequest, int maxSge)
      throws IOException {
    return new SharedReceiveQueue(this, maxWorkRequest, maxSge);
  }

  /** Prepares a destination for datagrams. */
  public AddressHandle createAddressHandle(AddressAttribute address) throws IOException {
    long[] record = Checks.given("the address", address).toRecord();
    return new AddressHandle(
        this, handle.call(domain -> NativeMemory.createAddressHandle(domain, record)));
  }

  boolean isKeyOfAnother(int key) {
    if (key == lastUsedKey) {
      return false;
    } else if (context.isKeyOfAnotherDomain(key, handle.value())) {
      return true;
    }
    lastUsedKey = key;
    return false;
  }

  /** Returns what has this domain's queue pairs go wrong on demand, on an embedded device. */
  public FaultInjector getFaultInjector() {
    return new FaultInjector(handle);
  }

  /** Returns the device. */
  public VerbsContext getContext() {
    return context;
  }

  /** Returns a number that no other open resource of this process has. */
  public int getHandle() {
    return (int) handle.value();
  }

  /** Tells whether the domain is closed. */
  public boolean isClosed() {
    return handle.isClosed();
  }

  /** Refuses new resources. Those that exist work until each is closed. */
  @Override
  public void close() {
    handle.close();
  }
}
