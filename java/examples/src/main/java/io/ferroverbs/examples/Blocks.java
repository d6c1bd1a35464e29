package io.ferroverbs.examples;

/**
 * What a {@link BlockServer} and its clients say. A request's tag says what it asks, and its body
 * starts with the call's number and the block's key, of eight bytes each.
 */
final class Blocks {
  static final int LONGEST = 64 << 10;

  /** A client that has more calls unanswered is dropped. */
  static final int MOST_OPEN_CALLS = 256;

  static final int HEADER = 2 * Long.BYTES;

  /** The value follows. The reply has the call's number as its tag, and a status as its body. */
  static final long SET = 1;

  /**
   * A share of the client's follows. The server puts the value there, with the call's number and a
   * status as the remote id.
   */
  static final long GET = 2;

  /**
   * The reply is as for a set, and has a share of the block after its status. A get with the call's
   * number as its remote id gives that back.
   */
  static final long LEASE = 3;

  /** The reply is as for a set. */
  static final long DELETE = 4;

  /** A status is an int: the value's length, or one of these. */
  static final int ABSENT = -1;

  static final int FULL = -2;
  static final int STOPPING = -3;

  private Blocks() {}
}
