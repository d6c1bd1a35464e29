package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.NativeWorkers;
import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;

/** How to open a {@link Worker}. Each setter returns this object. */
public final class WorkerOptions {
  private final long[] tuning = new long[Abi.TUNING_FIELDS];
  private String device;
  private ProtectionDomain domain;
  private boolean progressThread;
  private byte[] secret;
  private byte[] introduction = {};
  private Admission admission;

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

  /**
   * Sets the payload of a packet, from 1 to 16 KiB. Each peer takes 64 packets of registered
   * memory. The default is 16 KiB on the embedded devices and 4 KiB on an adapter.
   */
  public WorkerOptions setPacketSize(int bytes) {
    return set(Abi.TUNING_PACKET_SIZE, "the packet size", bytes);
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

  /**
   * Sets what each peer must prove that it has, whichever side calls. It is never sent or shown.
   * Whoever sees a handshake can test guesses against it, so take 16 or more random bytes.
   */
  public WorkerOptions setSecret(byte[] secret) {
    this.secret = Checks.given("the secret", secret).clone();
    return this;
  }

  /** Has a hook judge each client that has proved the secret. By default all are admitted. */
  public WorkerOptions setAdmission(Admission admission) {
    this.admission = Checks.given("the hook", admission);
    return this;
  }

  /** Sets up to 32 bytes for the hooks of the servers that it calls. They are sent as they are. */
  public WorkerOptions setIntroduction(byte[] introduction) {
    this.introduction = Checks.given("the introduction", introduction).clone();
    return this;
  }

  /** Sets how many sends, puts and gets may be open with one peer. The default is 65,536. */
  public WorkerOptions setMaxQueuedRequests(int requests) {
    return set(Abi.TUNING_MAX_QUEUED_REQUESTS, "the maximum of queued requests", requests);
  }

  /** Sets the bytes of open sends at which one peer takes no more. The default is 1 GiB. */
  public WorkerOptions setMaxQueuedBytes(long bytes) {
    return set(Abi.TUNING_MAX_QUEUED_BYTES, "the maximum of queued bytes", bytes);
  }

  private WorkerOptions set(int field, String what, long value) {
    tuning[field] = Checks.notNegative(what, value);
    return this;
  }

  /** Returns null if the worker is to choose its device. */
  ProtectionDomain domain() throws IOException {
    return domain != null || device == null
        ? domain
        : VerbsContext.open(device).allocProtectionDomain();
  }

  /** Returns the native worker's handle. */
  long create(long domainHandle, boolean hasAdmission) throws VerbsException {
    long[] own = tuning.clone();
    own[Abi.TUNING_HAS_ADMISSION] = hasAdmission ? 1 : Abi.ABSENT;
    return NativeWorkers.create(domainHandle, own, secret, introduction);
  }

  Admission admission() {
    return admission;
  }

  boolean hasProgressThread() {
    return progressThread;
  }
}
