package com.ibm.net.rdma.jverbs.verbs;

import java.io.IOException;

/**
 * A failed verb. The message gives the verb, the cause and, where one is known, the remedy.
 *
 * <p>A bad argument is an {@link IllegalArgumentException} instead.
 */
public class VerbsException extends IOException {
  private static final long serialVersionUID = 1L;

  /** The broad cause of a failure. Later releases may add more. */
  public enum Kind {
    /** The device does not offer the feature. */
    UNSUPPORTED,
    /** The resource is not in a state that allows the call. */
    WRONG_STATE,
    /** The resource is closed. */
    CLOSED,
    /** Resources of different devices or protection domains were combined. */
    FOREIGN,
    /** No device has that name or serves that address. */
    NO_DEVICE,
    /** The operating system or the driver refused. */
    SYSTEM,
    /** A connection could not be made, or ended. */
    CONNECTION,
    /** A request was refused, or completed with an error. */
    REQUEST,
    /** A completion queue has no room, or has lost completions. */
    OVERFLOW,
    /** The time allowed ran out. */
    TIMED_OUT,
    /** The request was cancelled. */
    CANCELLED,
    /** A message was too long for its receive. */
    TRUNCATED,
    /** A queue, or the space for buffered sends, has no room. */
    NO_SPACE,
    /** A secret did not match, or a server has turned this client away. */
    DENIED
  }

  /** The broad cause. */
  private final Kind kind;

  /** What was being done. */
  private final String verb;

  /** The system's error number. */
  private final int errno;

  /** What to change, or null. */
  private final String remedy;

  /** Describes a failure. The remedy may be null. */
  public VerbsException(Kind kind, String verb, int errno, String detail, String remedy) {
    super(verb + ": " + detail + (remedy == null ? "" : ". " + remedy));
    this.kind = kind;
    this.verb = verb;
    this.errno = errno;
    this.remedy = remedy;
  }

  /** Returns the broad cause. */
  public Kind getKind() {
    return kind;
  }

  /** Returns what was being done, such as {@code register memory}. */
  public String getVerb() {
    return verb;
  }

  /** Returns the system's error number, or the nearest one if the library itself refused. */
  public int getErrno() {
    return errno;
  }

  /** Returns what to change, or null if that is not known. */
  public String getRemedy() {
    return remedy;
  }
}
