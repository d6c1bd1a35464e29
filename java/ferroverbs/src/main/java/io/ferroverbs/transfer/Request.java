package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.NativeRequests;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/**
 * A put, get, send or receive. Set it up, start it, and once it is done use it again: that
 * allocates nothing.
 *
 * <pre>{@code
 * worker.newRequest().setMemory(bytes).setRemote(theirs).setRemoteId(42).put(peer).await();
 * }</pre>
 *
 * <p>Settings stay until they are changed, and are read when it starts. One thread at a time may
 * change them; any may wait or cancel. Leave its memory alone until it is done. It goes on even if
 * the program drops it. A mistake in the arguments, or a full queue, is thrown at the start, and
 * any other failure is its outcome.
 */
public final class Request {
  private final Driver driver;
  private final Lifecycle life;
  private final Order order = new Order();
  private Object attachment;
  private Consumer<? super Request> listener;

  Request(Driver driver) {
    this.driver = driver;
    life = new Lifecycle(driver, this);
  }

  /** Has the device use a whole region in place, which is the fastest way. */
  public Request setMemory(MemoryRegion region) {
    return setMemory(region, 0, Checks.given("the region", region).getLongLength());
  }

  /** Has the device use part of a region in place. */
  public Request setMemory(MemoryRegion region, long offset, long length) {
    order.setMemory(Checks.given("the region", region), offset, length);
    return this;
  }

  /** Uses an array, through a staging buffer. */
  public Request setMemory(byte[] bytes) {
    return setMemory(bytes, 0, Checks.given("the array", bytes).length);
  }

  /** Uses part of an array, through a staging buffer. */
  public Request setMemory(byte[] bytes, int offset, int length) {
    order.setMemory(Checks.given("the array", bytes), offset, length);
    return this;
  }

  /**
   * Uses what remains of a buffer now. Its position is not moved. The embedded devices use a direct
   * one in place, and an adapter through a staging buffer.
   *
   * <p>If the buffer is an arena's, that cannot close from the start until the request is done: see
   * {@link #cancel}. The start throws {@link IllegalStateException} if the arena is closed, or
   * confined to another thread.
   */
  public Request setMemory(ByteBuffer buffer) {
    if (Checks.given("the buffer", buffer).hasArray()) {
      return setMemory(
          buffer.array(), buffer.arrayOffset() + buffer.position(), buffer.remaining());
    }
    if (!buffer.isDirect()) {
      return setMemory(new ByteBuffer[] {buffer});
    }
    order.setMemory(buffer, buffer.position(), buffer.remaining());
    return this;
  }

  /**
   * Uses what remains of several buffers now, as one: a send or put gathers them, and a receive or
   * get fills them in turn. They are copied to and from the worker's own memory, and never used in
   * place. Each is otherwise as for {@link #setMemory(ByteBuffer)}.
   */
  public Request setMemory(ByteBuffer... buffers) {
    Parts parts = new Parts(Checks.given("the buffers", buffers));
    order.setMemory(parts, 0, parts.length);
    return this;
  }

  /** Sets the peer's memory that a put or get goes with, from its start. */
  public Request setRemote(RemoteRegion region) {
    return setRemote(region, 0);
  }

  /** Sets the peer's memory that a put or get goes with, from so many bytes into it. */
  public Request setRemote(RemoteRegion region, long displacement) {
    order.transfer().remote = Checks.given("the remote region", region);
    order.transfer().displacement = displacement;
    return this;
  }

  /**
   * Sets which bytes of its memory a put or get moves. Null is the first, as many as are needed.
   */
  public Request setLocalLayout(Layout layout) {
    order.transfer().localLayout = layout;
    return this;
  }

  /** Sets which bytes of the remote region. For a put they must ascend. Null is the first. */
  public Request setRemoteLayout(Layout layout) {
    order.transfer().remoteLayout = layout;
    return this;
  }

  /** Forces one strategy throughout. Null leaves the choice to the planner. */
  public Request setStrategy(Strategy strategy) {
    order.transfer().strategy = strategy;
    return this;
  }

  /**
   * Declares that nobody else writes anywhere in the remote layout's span meanwhile. Only then may
   * a put be sieved, which reads the holes and writes them back.
   */
  public Request setExclusive(boolean exclusive) {
    order.transfer().exclusive = exclusive;
    return this;
  }

  /** Has this side's probe give an id once a put or get has finished, or failed. */
  public Request setLocalId(long id) {
    order.transfer().localId.set(id);
    return this;
  }

  /** As {@link #setLocalId(long)}, with up to 64 bytes. Null is no id. */
  public Request setLocalId(byte[] id) {
    order.transfer().localId.set(id);
    return this;
  }

  /** Has the peer's probe give an id once all of a put is in place there, or all of a get here. */
  public Request setRemoteId(long id) {
    order.transfer().remoteId.set(id);
    return this;
  }

  /** As {@link #setRemoteId(long)}, with up to 64 bytes. Null is no id. */
  public Request setRemoteId(byte[] id) {
    order.transfer().remoteId.set(id);
    return this;
  }

  /** Makes it a member of a group, which {@link Worker#awaitGroup} waits for as a whole. */
  public Request setGroup(int group) {
    order.group = Checks.notNegative("the group", group);
    return this;
  }

  /** Keeps an object of the caller's. */
  public Request setAttachment(Object attachment) {
    this.attachment = attachment;
    return this;
  }

  /**
   * Has a listener called each time it is done, well or not, by whichever thread drives the worker
   * then. The listener may start it again, and should not block. Null is none.
   */
  public Request setListener(Consumer<? super Request> listener) {
    this.listener = listener;
    return this;
  }

  /** Takes back every setting. */
  public Request clear() {
    order.clear();
    return setAttachment(null).setListener(null);
  }

  /**
   * Starts to write the peer's memory. It is done once its own memory can be used again: only the
   * remote id proves that the bytes are placed. With no memory it is a pure notification.
   */
  public Request put(Peer to) throws IOException {
    return start(Abi.JOB_PUT, to, 0, 0, 0);
  }

  /** Starts to read the peer's memory. It is done once the data is here. */
  public Request get(Peer from) throws IOException {
    return start(Abi.JOB_GET, from, 0, 0, 0);
  }

  /** Starts to send its memory in the standard mode. Messages to one peer keep their order. */
  public Request send(Peer to, long tag) throws IOException {
    return send(to, tag, SendMode.STANDARD);
  }

  /** Starts to send its memory. */
  public Request send(Peer to, long tag, SendMode mode) throws IOException {
    return start(Abi.JOB_SEND, to, tag, Checks.given("the mode", mode).code, 0);
  }

  /**
   * Starts to receive the oldest message with this tag, or {@link Source#ANY_TAG}. One that is too
   * long for the memory fails the receive, and is consumed.
   */
  public Request receive(Source from, long tag) throws IOException {
    return start(Abi.JOB_RECEIVE, from, tag, 0, 0);
  }

  /** Starts to receive a message that was claimed. */
  public Request receive(Claim claim) throws IOException {
    start(
        Abi.JOB_RECEIVE_CLAIMED, Checks.given("the claim", claim).getPeer(), 0, 0, claim.number());
    claim.close();
    return this;
  }

  private Request start(int job, Source with, long tag, int mode, long claim) throws IOException {
    requireOwn(with);
    life.start(order, job, with, tag, mode, claim);
    return this;
  }

  Consumer<? super Request> listener() {
    return listener;
  }

  /** Tells how {@link #put} would be carried out. */
  public Plan explainPut(Peer to) throws IOException {
    return explain(Operation.PUT, to);
  }

  /** Tells how {@link #get} would be carried out. */
  public Plan explainGet(Peer from) throws IOException {
    return explain(Operation.GET, from);
  }

  private Plan explain(Operation operation, Peer with) throws IOException {
    requireOwn(with);
    return driver.exchange(
        it -> {
          Object memory =
              order.write(it.body, operation == Operation.PUT ? Abi.JOB_PUT : Abi.JOB_GET);
          byte[] array = memory instanceof byte[] own ? own : null;
          long plan =
              memory instanceof Parts parts
                  ? NativeRequests.explain(
                      with.peerHandle(), it.address(), null, parts.records, parts.arrays)
                  : NativeRequests.explain(with.peerHandle(), it.address(), array, null, null);
          return new Plan(plan, operation, order.transfer().displacement);
        });
  }

  private void requireOwn(Source source) throws VerbsException {
    if (Checks.given("the peer", source).driver() != driver) {
      throw Checks.foreign("transfer", "the peer and the request belong to different workers");
    }
  }

  /** Tells whether it can be started, having finished or never begun. This makes no progress. */
  public boolean isDone() {
    return life.isDone();
  }

  /**
   * Waits until it is done, and throws its failure if it has one. After an interrupt it goes on,
   * unless it is {@link #cancel cancelled}.
   */
  public Request await() throws IOException {
    life.await(Waits.FOREVER);
    return this;
  }

  /** As {@link #await()}, and tells whether that was in time. If not, it goes on. */
  public boolean await(Duration timeout) throws IOException {
    return life.await(Waits.nanos(timeout));
  }

  /**
   * Returns a future of the operation that was last started. It completes on whichever thread
   * drives the worker, whose progress thread is started if need be. So a stage that may block must
   * be an asynchronous one.
   *
   * <p>To cancel it, or to complete it as {@code orTimeout} does, first {@link #cancel cancels} the
   * request. If that has just finished, the future gets its outcome instead, so none is lost. If it
   * cannot be cancelled any more, it goes on. A timeout of {@code get} changes nothing.
   */
  public CompletableFuture<Request> toFuture() {
    return life.toFuture();
  }

  /**
   * Fails it, and tells whether so. That can be done to a receive that has not matched, to a put or
   * get of which nothing is posted, and to a send of which the receiver cannot have all.
   */
  public boolean cancel() throws IOException {
    return life.cancel();
  }

  /** Returns what can be seen of it now, or null once it is done and its message has left. */
  public Details inspect() throws IOException {
    return life.inspect();
  }

  /** Returns the caller's own object. */
  public Object getAttachment() {
    return attachment;
  }

  /** Once it is done, returns the other end. That is null if a receive from any never matched. */
  public Peer getPeer() {
    return life.peer;
  }

  /** Once it is done, returns the message's tag. */
  public long getTag() {
    return life.tag;
  }

  /** Once it is done, returns its bytes. For a receive that is the message's true length. */
  public long getLength() {
    return life.length;
  }

  /** Once it is done, returns why it has failed, or null. */
  public VerbsException getFailure() {
    return life.failure;
  }
}
