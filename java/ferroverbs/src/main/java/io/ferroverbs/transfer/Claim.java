package io.ferroverbs.transfer;

import io.ferroverbs.internal.Handle;
import java.io.IOException;

/** A message that only {@link #receive} or {@link Request#receive(Claim)} can take, once. */
public final class Claim extends Envelope implements AutoCloseable {
  private final Handle handle;

  Claim(Peer peer, long tag, long length, Handle handle) {
    super(peer, tag, length);
    this.handle = handle;
  }

  long handle() {
    return handle.value();
  }

  /** Receives it into a new array of its length. */
  public Message receive() throws IOException {
    byte[] bytes = newArray();
    getPeer().getWorker().newRequest().setMemory(bytes).receive(this).await();
    return new Message(getPeer(), getTag(), bytes);
  }

  /** Discards the message unless it was taken, and releases its sender. */
  @Override
  public void close() {
    handle.close();
  }
}
