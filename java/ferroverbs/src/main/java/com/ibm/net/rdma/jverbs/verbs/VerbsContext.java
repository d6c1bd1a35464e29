package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeDevices;
import io.ferroverbs.internal.NativeMemory;
import java.io.IOException;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.net.InetAddress;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/** An open device. A process has one context for each device, which stays open until it exits. */
public final class VerbsContext {
  private static final Map<String, VerbsContext> OPEN = new HashMap<>();

  private final String name;
  private final DeviceAttribute attribute;

  /** The queues, by the number that events call them. */
  private final Map<Long, Reference<Object>> queues = new ConcurrentHashMap<>();

  /** The owner of each local key. */
  private final Map<Integer, KeyOwner> keys = new ConcurrentHashMap<>();

  private AsyncEventChannel events;

  /** Saves a look-up. If it is stale, only a warning is lost. */
  private int lastSinkKey;

  private boolean hasHadPrivateSink;

  private record KeyOwner(long domain, long region, int access) {}

  private VerbsContext(String name) throws VerbsException {
    this.name = name;
    attribute = new DeviceAttribute(NativeDevices.attributes(name), NativeDevices.firmware(name));
  }

  /** Lists this machine's adapters, and then the embedded devices. */
  public static List<String> getDeviceNames() throws IOException {
    Library.require();
    return List.of(NativeDevices.names());
  }

  /**
   * Opens the device that the settings name, or else the first adapter that can be used, or else
   * {@code shm0}.
   */
  public static VerbsContext openDefault() throws IOException {
    return find(null);
  }

  /** Opens a device by name, such as {@code mlx5_0} or {@code shm0}. */
  public static VerbsContext open(String name) throws IOException {
    return find(Checks.given("the device name", name));
  }

  private static synchronized VerbsContext find(String name) throws VerbsException {
    Library.require();
    String exact = NativeDevices.open(name);
    if (!OPEN.containsKey(exact)) {
      OPEN.put(exact, new VerbsContext(exact));
    }
    return OPEN.get(exact);
  }

  /** Returns the device's name. */
  public String getDeviceName() {
    return name;
  }

  /** Returns the device's capabilities and limits. */
  public DeviceAttribute queryDevice() {
    return attribute;
  }

  /** Returns the present state of a port. Ports are numbered from 1. */
  public PortAttribute queryPort(int port) throws IOException {
    return new PortAttribute(NativeDevices.queryPort(name, port));
  }

  /** Returns the 16 bytes of an entry in a port's GID table. An unused entry is all zeroes. */
  public byte[] queryGid(int port, int index) throws IOException {
    return NativeDevices.queryGid(name, port, index);
  }

  /** As {@link #queryGid}, with the entry's type and interface. */
  public GidEntry queryGidEntry(int port, int index) throws IOException {
    return new GidEntry(
        queryGid(port, index),
        NativeDevices.queryGidType(name, port, index),
        NativeDevices.queryGidInterface(name, port, index));
  }

  /**
   * Lists the addresses of this host's interfaces that connection ids can use on it, IPv4 first.
   */
  public List<InetAddress> getAddresses() throws IOException {
    return Stream.of(NativeDevices.addresses(name))
        .map(it -> Addresses.parse(it).getAddress())
        .toList();
  }

  /**
   * Returns how many bytes this process may pin in all, for regions and queues. That is {@link
   * Long#MAX_VALUE} if it has no limit, or the device pins nothing.
   */
  public long getLockedMemoryLimit() throws IOException {
    return NativeDevices.lockedMemoryLimit(name);
  }

  /** Returns the device's one channel of asynchronous events, opening it again if it was closed. */
  public synchronized AsyncEventChannel getAsyncEventChannel() throws IOException {
    if (events == null || events.isClosed()) {
      events = new AsyncEventChannel(this);
    }
    return events;
  }

  /** Creates a protection domain. */
  public ProtectionDomain allocProtectionDomain() throws IOException {
    return new ProtectionDomain(this, NativeMemory.createDomain(name));
  }

  /** Closes a protection domain of this device. */
  public void deallocProtectionDomain(ProtectionDomain pd) throws IOException {
    requireOwn("the protection domain", Checks.given("the protection domain", pd).getContext());
    pd.close();
  }

  /** Creates a completion channel. */
  public CompletionChannel createCompletionChannel() throws IOException {
    return new CompletionChannel(this);
  }

  /** Closes a completion channel of this device. */
  public void destroyCompletionChannel(CompletionChannel channel) throws IOException {
    requireOwn("the completion channel", Checks.given("the channel", channel).getContext());
    channel.close();
  }

  /**
   * Creates a completion queue.
   *
   * @param channel where it announces completions, or null if it will only be polled
   * @param entries the least number of completions that it must hold
   * @param completionVector below {@link DeviceAttribute#getCompletionVectors}
   */
  public CompletionQueue createCompletionQueue(
      CompletionChannel channel, int entries, int completionVector) throws IOException {
    return new CompletionQueue(this, channel, entries, completionVector);
  }

  /** Closes a completion queue of this device. */
  public void destroyCompletionQueue(CompletionQueue cq) throws IOException {
    requireOwn("the completion queue", Checks.given("the completion queue", cq).getContext());
    cq.close();
  }

  private void requireOwn(String what, VerbsContext owner) throws VerbsException {
    if (owner != this) {
      throw Checks.foreign("destroy resource", what + " belongs to " + owner + ", not to " + this);
    }
  }

  /** Takes over a new native queue, and lets events find {@code queue} while it is open. */
  Handle adoptQueue(Object queue, long[] created) {
    Long id = created[Abi.QUEUE_ID];
    queues.put(id, new WeakReference<>(queue));
    return new Handle(created[Abi.QUEUE_HANDLE], () -> queues.remove(id));
  }

  /** Returns null if the queue is closed, or of another type. */
  <T> T findQueue(long id, Class<T> type) {
    Reference<Object> known = queues.get(id);
    Object queue = known == null ? null : known.get();
    return type.isInstance(queue) ? type.cast(queue) : null;
  }

  /** Returns what takes the note back. An adapter may have reused the key by then. */
  Runnable noteKey(int key, long domain, long region, int access) {
    KeyOwner owner = new KeyOwner(domain, region, access);
    keys.put(key, owner);
    return () -> keys.remove(key, owner);
  }

  /** Warns, once, of a read into memory that an iWARP adapter would reject. */
  void checkSink(int key) throws VerbsException {
    if (key == lastSinkKey || hasHadPrivateSink) {
      return;
    }
    lastSinkKey = key;
    KeyOwner owner = keys.get(key);
    if (owner != null && (owner.access() & MemoryRegion.IBV_ACCESS_REMOTE_WRITE) == 0) {
      hasHadPrivateSink = true;
      NativeDevices.warnOfPrivateSink(name);
    }
  }

  boolean isKeyOfAnotherDomain(int key, long domain) {
    KeyOwner owner = keys.get(key);
    return owner != null && owner.domain() != domain;
  }

  /** Returns the device's name. */
  @Override
  public String toString() {
    return name;
  }
}
