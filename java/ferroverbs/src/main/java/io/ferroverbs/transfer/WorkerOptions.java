package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;

/** How to open a {@link Worker}. Each setter returns this object. */
public final class WorkerOptions {
  private final long[] tuning = new long[Abi.TUNING_FIELDS];
  private String device;
  private ProtectionDomain domain;
  private boolean progressThread;

  /** Starts with the defaults. */
  public WorkerOptions() {
    Arrays.fill(tuning, Abi.ABSENT);
  }

  /** Has it use a new protection domain on the named device, such as {@code tcp0}. */
  public WorkerOptions setDevice(String name) {
    device = Checks.given("the device", name);
    domain = null;
    return this;
  }

  /** Has it use a domain that exists, with that domain's device and regions. */
  public WorkerOptions setProtectionDomain(ProtectionDomain domain) {
    this.domain = Checks.given("the protection domain", domain);
    return this;
  }

  /** Has a daemon thread drive it until it is closed. Otherwise its first future starts one. */
  public WorkerOptions setProgressThread(boolean progressThread) {
    this.progressThread = progressThread;
    return this;
  }

  /** Sets the most peers at once. The default is 256. */
  public WorkerOptions setMaxPeers(int peers) {
    return set(Abi.TUNING_MAX_PEERS, "the maximum of peers", peers);
  }

  /**
   * Sets how many bytes of unexpected messages it holds for each peer, which also bounds their
   * number. The default is 1 MiB.
   */
  public WorkerOptions setMessageBudget(int bytes) {
    return set(Abi.TUNING_MESSAGE_BUDGET, "the message budget", bytes);
  }

  /** Sets the most bytes in a window of registered memory. The default is 1 MiB. */
  public WorkerOptions setChunkSize(int bytes) {
    return set(Abi.TUNING_CHUNK_SIZE, "the chunk size", bytes);
  }

  /** Sets a staging buffer's size, which is the most that a sieve spans. The default is 128 KiB. */
  public WorkerOptions setStagingSize(int bytes) {
    return set(Abi.TUNING_STAGING_SIZE, "the staging size", bytes);
  }

  /** Sets about the longest hole that a get sieves across. The default suits the device. */
  public WorkerOptions setHoleLimit(int bytes) {
    return set(Abi.TUNING_HOLE_LIMIT, "the hole limit", bytes);
  }

  /** Sets how long connecting and closing may take. The default is 10 s. */
  public WorkerOptions setTimeout(Duration timeout) {
    tuning[Abi.TUNING_TIMEOUT] = Waits.nanos(timeout);
    return this;
  }

  private WorkerOptions set(int field, String what, int value) {
    tuning[field] = Checks.notNegative(what, value);
    return this;
  }

  /** Returns null if the worker is to choose its device. */
  ProtectionDomain domain() throws IOException {
    return domain != null || device == null
        ? domain
        : VerbsContext.open(device).allocProtectionDomain();
  }

  long[] tuning() {
    return tuning;
  }

  boolean hasProgressThread() {
    return progressThread;
  }
}
