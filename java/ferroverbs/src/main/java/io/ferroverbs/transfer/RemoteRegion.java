package io.ferroverbs.transfer;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Block;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Library;
import io.ferroverbs.internal.NativeLayouts;
import io.ferroverbs.internal.access.VerbsAccess;
import java.io.IOException;
import java.util.Arrays;

/**
 * A range of a worker's registered memory, as its peers name it. It is immutable, and grants
 * nothing by itself: the owner's device checks every access against the {@link Share} or the whole
 * region that it was made of.
 */
public final class RemoteRegion {
  /** The length of its serialised form. */
  public static final int BYTES = Abi.REMOTE_REGION_BYTES;

  private final byte[] bytes;
  private final long[] fields;

  RemoteRegion(byte[] bytes) {
    this.bytes = bytes;
    fields = NativeLayouts.readRegion(bytes);
  }

  /**
   * Describes a region of this process, for a peer that may have all of it until it is closed.
   * {@link Worker#share} opens less.
   */
  public static RemoteRegion of(MemoryRegion region) throws IOException {
    Checks.given("the region", region);
    return new RemoteRegion(VerbsAccess.handle(region).call(NativeLayouts::describeRegion));
  }

  /** Reads what {@link #toBytes} gave. */
  public static RemoteRegion fromBytes(byte[] bytes) throws IOException {
    Library.require();
    return new RemoteRegion(Checks.given("the array", bytes).clone());
  }

  /** Returns its serialised form, which is the same in Rust. */
  public byte[] toBytes() {
    return bytes.clone();
  }

  /** Returns the address of its first byte, in its owner's process. */
  public long getAddress() {
    return fields[Abi.REMOTE_ADDRESS];
  }

  /** Returns its length in bytes. */
  public long getLength() {
    return fields[Abi.REMOTE_SIZE];
  }

  /** Returns a sum of the {@code IBV_ACCESS} constants of {@link MemoryRegion}. */
  public int getAccess() {
    return (int) fields[Abi.REMOTE_ACCESS];
  }

  void write(Block block, int at) {
    block.putBytes(at, bytes, BYTES);
  }

  @Override
  public boolean equals(Object other) {
    return other instanceof RemoteRegion region && Arrays.equals(bytes, region.bytes);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(bytes);
  }

  @Override
  public String toString() {
    return getLength() + " remote bytes at 0x" + Long.toHexString(getAddress());
  }
}
