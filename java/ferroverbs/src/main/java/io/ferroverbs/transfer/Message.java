package io.ferroverbs.transfer;

/** A message that was received whole. */
public final class Message extends Envelope {
  private final byte[] bytes;

  Message(Peer peer, long tag, byte[] bytes) {
    super(peer, tag, bytes.length);
    this.bytes = bytes;
  }

  /** Returns what it says. The array is the caller's, and not a copy. */
  public byte[] getBytes() {
    return bytes;
  }
}
