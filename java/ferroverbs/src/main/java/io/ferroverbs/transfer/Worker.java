package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeServing;
import io.ferroverbs.internal.NativeWorkers;
import io.ferroverbs.internal.access.VerbsAccess;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.ref.Reference;
import java.net.InetSocketAddress;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/**
 * One end of any number of connections, on one device. Any number of threads may use it at once,
 * platform or virtual.
 *
 * <pre>{@code
 * try (Worker server = Worker.open()) {
 *   server.listen(address);
 *   Message message = server.receive(Worker.ANY_TAG);
 * }
 * try (Worker client = Worker.open()) {    // in another process
 *   client.connect(address).send(7, bytes);
 * }
 * }</pre>
 *
 * <p>It does its work, such as answering a client, inside the calls that wait, probe or make {@link
 * #progress}, unless it has a progress thread.
 */
public final class Worker extends Source implements AutoCloseable {
  private final Driver driver;

  /** Null until it is asked for, if the options named none. */
  private volatile ProtectionDomain domain;

  private Worker(WorkerOptions options) throws IOException {
    domain = options.domain();
    Admission hook = options.admission();
    Library.require();
    Handle.Call<Long> create = own -> options.create(own, hook != null);
    driver =
        new Driver(
            this, domain == null ? create.on(0) : VerbsAccess.handle(domain).call(create), hook);
  }

  /**
   * Opens one on the device that the settings name, or else on the one that serves its first listen
   * or connect. It has the {@linkplain VerbsContext#openDefault default} one if that is a wildcard,
   * or if its protection domain is asked for or memory allocated before.
   */
  public static Worker open() throws IOException {
    return open(new WorkerOptions());
  }

  /** Opens one that is set up otherwise. */
  public static Worker open(WorkerOptions options) throws IOException {
    Worker worker = new Worker(Checks.given("the options", options));
    if (options.hasProgressThread()) {
      worker.driver.waits.thread.keepRunning();
    }
    return worker;
  }

  @Override
  Driver driver() {
    return driver;
  }

  @Override
  long peerHandle() {
    return 0;
  }

  @Override
  long key() {
    return 0;
  }

  /**
   * Returns where to register memory, and map files, for this worker. It stays on that device from
   * then on.
   */
  public ProtectionDomain getProtectionDomain() {
    try {
      return domain();
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  private ProtectionDomain domain() throws IOException {
    if (domain == null) {
      synchronized (driver.handle) {
        domain = domain == null ? adoptDomain() : domain;
      }
    }
    return domain;
  }

  /** A closed worker has used no memory of its domain, so any other will do. */
  private ProtectionDomain adoptDomain() throws IOException {
    String name = driver.handle.call(NativeWorkers::device);
    VerbsContext device = name == null ? VerbsContext.openDefault() : VerbsContext.open(name);
    long value = driver.handle.call(NativeWorkers::domain);
    return value == 0 ? device.allocProtectionDomain() : VerbsAccess.adoptDomain(device, value);
  }

  /**
   * Allocates zeroed memory that requests use in place, and that peers may put to and get from once
   * they have its {@link RemoteRegion}, which opens all of it. Closing the worker leaves it open.
   */
  public MemoryRegion allocate(long length) throws IOException {
    return domain()
        .allocateMemoryRegion(
            length,
            MemoryRegion.IBV_ACCESS_LOCAL_WRITE
                | MemoryRegion.IBV_ACCESS_REMOTE_READ
                | MemoryRegion.IBV_ACCESS_REMOTE_WRITE);
  }

  /** As {@link #allocate}, with no remote rights. Peers reach only the ranges that are shared. */
  public MemoryRegion allocatePrivate(long length) throws IOException {
    return domain().allocateMemoryRegion(length, MemoryRegion.IBV_ACCESS_LOCAL_WRITE);
  }

  /**
   * Opens a range of a region to the peers that are given the share's remote region.
   *
   * @param access {@link MemoryRegion#IBV_ACCESS_REMOTE_READ}, {@link
   *     MemoryRegion#IBV_ACCESS_REMOTE_WRITE} or both. The region needs no remote rights of its own
   */
  public Share share(MemoryRegion region, long offset, long length, int access) throws IOException {
    if (Checks.given("the region", region).getProtectionDomain() != domain()) {
      throw Checks.foreign(
          "share memory",
          "the region is registered in another protection domain than the worker's");
    }
    return new Share(region, offset, length, access);
  }

  /** Makes a request, which can be used for one operation after another. */
  public Request newRequest() {
    return new Request(driver);
  }

  /** Lets peers connect to an address, whose port may be 0, and returns where it listens. */
  public InetSocketAddress listen(InetSocketAddress address) throws IOException {
    String text = Addresses.format("the address", address);
    return Addresses.parse(driver.handle.call(own -> NativeWorkers.listen(own, text)));
  }

  /**
   * Frees every port that it listens on, and refuses the clients that are not accepted yet. Its
   * peers go on.
   */
  public void stopListening() {
    NativeServing.stopListening(driver.handle());
    Reference.reachabilityFence(this);
  }

  /** Returns the peers that are connected now, whichever side has called. */
  public List<Peer> getPeers() throws IOException {
    return driver.exchange(
        it -> {
          long[] names = NativeServing.peers(driver.handle(), it.address());
          List<Peer> peers = new ArrayList<>();
          for (int at = 0; at < names.length; at += 2) {
            peers.add(it.peerOf(names[at], names[at + 1], null));
          }
          return peers;
        });
  }

  /**
   * Waits for the next event of any peer. Once thousands wait, those of peers that have come and
   * gone unheard of are dropped.
   */
  public PeerEvent nextEvent() throws IOException {
    return driver.waits.take(Abi.TOPIC_EVENT, 0, Waits.FOREVER, this::takeEvent);
  }

  /** As {@link #nextEvent()}, or gives null if none comes in time. */
  public PeerEvent nextEvent(Duration timeout) throws IOException {
    return driver.waits.take(Abi.TOPIC_EVENT, 0, Waits.nanos(timeout), this::takeEvent);
  }

  private PeerEvent takeEvent() throws IOException {
    PeerEvent event =
        driver.exchange(
            it -> {
              int kind = NativeServing.takeEvent(driver.handle(), it.address());
              return kind == Abi.ABSENT ? null : new PeerEvent(kind, it.peerAt(0, null));
            });
    // The requests of a peer that has left must show as done.
    if (event != null) {
      driver.settle();
    }
    return event;
  }

  /**
   * Waits for the next peer that has connected. Peers are served whether this is called or not: the
   * {@linkplain WorkerOptions#setSecret options} say who may be one.
   */
  public Peer accept() throws IOException {
    return driver.waits.take(Abi.TOPIC_NEWCOMER, 0, Waits.FOREVER, this::takeNewcomer);
  }

  /** As {@link #accept()}, or gives null if none comes in time. */
  public Peer accept(Duration timeout) throws IOException {
    return driver.waits.take(Abi.TOPIC_NEWCOMER, 0, Waits.nanos(timeout), this::takeNewcomer);
  }

  private Peer takeNewcomer() throws IOException {
    return driver.exchange(
        it -> NativeWorkers.accept(driver.handle(), it.address()) ? it.peerAt(0, null) : null);
  }

  /** Connects to a worker that listens, within the timeout of the options. */
  public Peer connect(InetSocketAddress address) throws IOException {
    return connectWithin(address, Waits.FOREVER);
  }

  /** As {@link #connect(InetSocketAddress)}, with a timeout in place of that of the options. */
  public Peer connect(InetSocketAddress address, Duration timeout) throws IOException {
    return connectWithin(address, Waits.limit(timeout));
  }

  private Peer connectWithin(InetSocketAddress address, long nanos) throws IOException {
    Peer peer = call(address, nanos, true);
    try {
      peer.awaitConnectedWithin(Waits.FOREVER);
      return peer;
    } catch (IOException failure) {
      peer.startClose();
      throw failure;
    }
  }

  /**
   * Starts to connect, within the timeout of the options. The peer can be used once {@link
   * Peer#awaitConnected} or its {@linkplain #nextEvent event} says so.
   */
  public Peer startConnect(InetSocketAddress address) throws IOException {
    return call(address, Waits.FOREVER, false);
  }

  private Peer call(InetSocketAddress address, long nanos, boolean willWait) throws IOException {
    String text = Addresses.format("the address", address);
    return driver.exchange(
        it -> {
          NativeWorkers.connect(driver.handle(), text, nanos, willWait, it.address());
          return it.peerAt(0, null);
        });
  }

  /**
   * Does what work there is without waiting, runs the listeners of the requests that have finished,
   * and returns how many have. It allocates nothing, and one native call brings up to 64.
   */
  public int progress() throws IOException {
    return driver.progress();
  }

  /**
   * Makes progress until there may be something new for the program: a request that is done, a
   * message, an id, an event or a {@linkplain #wakeUp wake-up}. Tells whether that was in time.
   *
   * <p>What has happened since it last returned counts, so a loop that takes all there is after
   * each return misses nothing.
   */
  public boolean awaitProgress(Duration timeout) throws IOException {
    long nanos = Waits.nanos(timeout);
    driver.progress();
    return driver.waits.take(Abi.TOPIC_PROGRESS, 0, nanos, this::takeProgress) != null;
  }

  private Worker takeProgress() throws IOException {
    if (!NativeServing.takeProgress(driver.handle())) {
      return null;
    }
    driver.settle();
    return this;
  }

  /** Ends an {@link #awaitProgress} on another thread, or else the next. */
  public void wakeUp() {
    NativeServing.wakeUp(driver.handle());
    Reference.reachabilityFence(this);
  }

  /** Waits until every request of a group has finished, and throws the first failure, once. */
  public void awaitGroup(int group) throws IOException {
    awaitGroupWithin(group, Waits.FOREVER);
  }

  /** As {@link #awaitGroup(int)}, and tells whether that was in time. */
  public boolean awaitGroup(int group, Duration timeout) throws IOException {
    return awaitGroupWithin(group, Waits.nanos(timeout));
  }

  private boolean awaitGroupWithin(int group, long nanos) throws IOException {
    return driver.waits.take(Abi.TOPIC_GROUP, group, nanos, () -> testGroup(group)) != null;
  }

  private Worker testGroup(int group) throws IOException {
    boolean isOver = true;
    try {
      isOver = NativeWorkers.testGroup(driver.handle(), group);
      return isOver ? this : null;
    } finally {
      // Its requests must show as done, whether it has ended well or not.
      if (isOver) {
        driver.settle();
      }
    }
  }

  /** Sets bytes aside for buffered sends. Each takes its own length until it has left. */
  public void attachSendSpace(long bytes) throws IOException {
    driver.handle.run(own -> NativeWorkers.attach(own, bytes));
  }

  /** Waits until every buffered message has left, frees the space, and throws if one was lost. */
  public void detachSendSpace() throws IOException {
    driver.waits.take(Abi.TOPIC_SPACE, 0, Waits.FOREVER, this::tryDetach);
  }

  /**
   * As {@link #detachSendSpace()}, and tells whether that was in time. If not, the space stays
   * attached.
   */
  public boolean detachSendSpace(Duration timeout) throws IOException {
    return driver.waits.take(Abi.TOPIC_SPACE, 0, Waits.nanos(timeout), this::tryDetach) != null;
  }

  private Worker tryDetach() throws IOException {
    return NativeWorkers.tryDetach(driver.handle()) ? this : null;
  }

  /** Tells whether it is closed. */
  public boolean isClosed() {
    return driver.handle.isClosed();
  }

  /**
   * Closes every connection as {@link Peer#close} does, within the timeout of the options, and then
   * fails the requests that are still open. An interrupt does not end this wait.
   *
   * <p>It throws if anything that was reported as sent may be lost, with these connections or with
   * earlier ones, unless another exception has told of that. The worker is closed either way.
   */
  @Override
  public void close() throws IOException {
    driver.close(Waits.FOREVER);
  }

  /** As {@link #close()}, with a timeout in place of that of the options. */
  public void close(Duration timeout) throws IOException {
    driver.close(Waits.limit(timeout));
  }
}
