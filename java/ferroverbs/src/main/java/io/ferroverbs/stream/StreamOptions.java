package io.ferroverbs.stream;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeStreams;
import java.net.SocketAddress;
import java.time.Duration;
import java.util.Arrays;

/**
 * How to open a stream, or a listener and the streams that it accepts. Each setter returns this
 * object.
 */
public final class StreamOptions {
  private final long[] numbers;
  private String device;
  private byte[] secret;

  /** Starts with the defaults. */
  public StreamOptions() {
    numbers = new long[Abi.STREAMING_FIELDS];
    Arrays.fill(numbers, Abi.ABSENT);
  }

  /** Starts as a copy. */
  public StreamOptions(StreamOptions other) {
    numbers = Checks.given("the options", other).numbers.clone();
    device = other.device;
    secret = other.secret;
  }

  /** Names the device, such as {@code tcp0}. By default one is chosen for each connection. */
  public StreamOptions setDevice(String name) {
    device = Checks.given("the device", name);
    return this;
  }

  /**
   * Sets what the peer must prove that it has. It is never sent or shown. Whoever sees a handshake
   * can test guesses against it, so take 16 or more random bytes.
   */
  public StreamOptions setSecret(byte[] secret) {
    this.secret = Checks.given("the secret", secret).clone();
    return this;
  }

  /** Sets how long connecting may take. The default is 10 s. */
  public StreamOptions setTimeout(Duration timeout) {
    numbers[Abi.STREAMING_TIMEOUT] = Deadline.nanos(timeout);
    return this;
  }

  /**
   * Sets how long a closed stream waits for its peer to read a quarter of a buffer, while it has
   * more to send. The default is 2 minutes.
   */
  public StreamOptions setLinger(Duration linger) {
    numbers[Abi.STREAMING_LINGER] = Deadline.nanos(linger);
    return this;
  }

  /**
   * Sets the bytes that a stream holds for each direction, from 32 KiB to 64 MiB. The default is 1
   * MiB on an embedded device, and 128 KiB on an adapter, which pins them.
   */
  public StreamOptions setBufferSize(int bytes) {
    numbers[Abi.STREAMING_BUFFER_SIZE] = Checks.notNegative("the buffer size", bytes);
    return this;
  }

  /**
   * Sets how many connected streams a listener holds for accept. Further clients wait. The default
   * is 1,024.
   */
  public StreamOptions setBacklog(int streams) {
    numbers[Abi.STREAMING_BACKLOG] = Checks.notNegative("the backlog", streams);
    return this;
  }

  /** Returns the native listener's handle. */
  long listen(SocketAddress address) throws VerbsException {
    String own = Addresses.format("the address", address);
    Library.require();
    return NativeStreams.listen(own, device, numbers, secret);
  }

  /** Returns the native stream's handle. */
  long connect(SocketAddress source, SocketAddress address) throws VerbsException {
    String own = source == null ? null : Addresses.format("the source", source);
    String peer = Addresses.format("the address", address);
    Library.require();
    return NativeStreams.connect(own, peer, device, numbers, secret);
  }
}
