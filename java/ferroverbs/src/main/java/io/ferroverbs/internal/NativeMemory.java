package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.nio.ByteBuffer;

/** Native methods for protection domains and their memory. */
public final class NativeMemory {
  private NativeMemory() {}

  public static native long createDomain(String device) throws VerbsException;

  public static native long addressOf(ByteBuffer buffer);

  public static native void read(long address, byte[] into) throws VerbsException;

  /** As {@code setAccessible} on a field or method, which the JDK's module would refuse. */
  public static native void makeAccessible(Object member);

  /** The memory must stay valid until the region is released. */
  public static native long[] register(
      long domain, long address, long length, int access, boolean mapsFile) throws VerbsException;

  public static native long[] allocate(long domain, long length, int access) throws VerbsException;

  public static native long[] mapFile(
      long domain, String path, long offset, long length, int access) throws VerbsException;

  /** Returns a handle that keeps the region's addresses valid, even after its release. */
  public static native long holdPages(long region) throws VerbsException;

  /** The range must stay valid while the buffer is reachable. */
  public static native ByteBuffer view(long address, int length);

  public static native long createAddressHandle(long domain, long[] address) throws VerbsException;
}
