package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;

/** What is known of a message before it is received. */
public sealed class Envelope permits Claim, Message {
  private static final int LONGEST_ARRAY = Integer.MAX_VALUE - 8;

  private final Peer peer;
  private final long tag;
  private final long length;

  Envelope(Peer peer, long tag, long length) {
    this.peer = peer;
    this.tag = tag;
    this.length = length;
  }

  /** Returns its sender. */
  public Peer getPeer() {
    return peer;
  }

  /** Returns its tag. */
  public long getTag() {
    return tag;
  }

  /** Returns its length in bytes. */
  public long getLength() {
    return length;
  }

  byte[] newArray() throws VerbsException {
    // The length is only the peer's claim, and some JVMs exit on an error even if it is caught.
    if (length < 0 || length > Math.min(LONGEST_ARRAY, Runtime.getRuntime().maxMemory())) {
      throw tooLong();
    }
    try {
      return new byte[(int) length];
    } catch (OutOfMemoryError full) {
      throw tooLong();
    }
  }

  private VerbsException tooLong() {
    return new VerbsException(
        VerbsException.Kind.NO_SPACE,
        "receive",
        Abi.ENOMEM,
        this + " is too long for an array on this heap",
        "Claim such a message, and receive it into a region with a request");
  }

  @Override
  public String toString() {
    return "a message of " + length + " bytes with tag " + tag + " from " + peer;
  }
}
