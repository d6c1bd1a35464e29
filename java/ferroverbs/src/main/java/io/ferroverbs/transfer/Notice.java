package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Codes;
import java.util.HexFormat;

/** A local or remote id that has arrived. */
public final class Notice {
  /** What the arrival of an id means. */
  public enum Kind {
    /** This side's put has finished with its source. */
    LOCAL_PUT(Abi.ARRIVED_LOCAL_PUT),
    /** This side's get has its data. */
    LOCAL_GET(Abi.ARRIVED_LOCAL_GET),
    /** All the data of the peer's put is in place here. */
    REMOTE_PUT(Abi.ARRIVED_REMOTE_PUT),
    /** The peer's get has finished with this side's memory. */
    REMOTE_GET(Abi.ARRIVED_REMOTE_GET);

    private static final Codes<Kind> CODES = new Codes<>(values(), kind -> kind.code);

    private final int code;

    Kind(int code) {
      this.code = code;
    }
  }

  private final Id id = new Id();
  private Kind kind;
  private Peer peer;
  private VerbsException failure;

  Notice() {}

  void read(Block block, int at, Peer peer) {
    this.peer = peer;
    kind = Kind.CODES.find(block.getLong(at + Abi.ARRIVAL_KIND), null);
    failure = Failures.take(block.getLong(at + Abi.ARRIVAL_FAILURE));
    id.read(block, at + Abi.ARRIVAL_ID_LENGTH, at + Abi.ARRIVAL_ID);
  }

  /** Returns what it means. */
  public Kind getKind() {
    return kind;
  }

  /** Returns the other end of the put or get. */
  public Peer getPeer() {
    return peer;
  }

  /**
   * Returns an id that was set as a number, or as its eight bytes with the highest first.
   *
   * @throws IllegalStateException if it has another length
   */
  public long getId() {
    return id.toLong();
  }

  /** Returns how many bytes the id has. */
  public int getIdLength() {
    return id.length();
  }

  /** Returns a copy of the id's bytes. */
  public byte[] getIdBytes() {
    return id.toBytes();
  }

  /** Returns why the request of a local id has failed, or null. */
  public VerbsException getFailure() {
    return failure;
  }

  @Override
  public String toString() {
    String shown =
        getIdLength() == Long.BYTES ? "" + getId() : "0x" + HexFormat.of().formatHex(getIdBytes());
    return peer + ": " + kind + " " + shown + (failure == null ? "" : ", " + failure.getMessage());
  }
}
