package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** One entry of a port's GID table. An address often has one for each version of RoCE. */
public final class GidEntry {
  /** How packets from a GID travel. */
  public enum Type {
    /** InfiniBand. */
    IBV_GID_TYPE_IB(Abi.GID_INFINI_BAND),
    /** RoCE v1: in Ethernet frames, which no router forwards. */
    IBV_GID_TYPE_ROCE_V1(Abi.GID_ROCE_V1),
    /** RoCE v2: in UDP. */
    IBV_GID_TYPE_ROCE_V2(Abi.GID_ROCE_V2);

    private static final Codes<Type> CODES = new Codes<>(values(), type -> type.code);

    private final int code;

    Type(int code) {
      this.code = code;
    }
  }

  private final byte[] gid;
  private final Type type;
  private final String interfaceName;

  GidEntry(byte[] gid, int type, String interfaceName) {
    this.gid = gid;
    this.type = Type.CODES.find(type, null);
    this.interfaceName = interfaceName;
  }

  /** Returns its 16 bytes, which are all zero if the entry is unused. */
  public byte[] getGid() {
    return gid.clone();
  }

  /** Returns its type, or null if it is unused, and on iWARP and the embedded devices. */
  public Type getType() {
    return type;
  }

  /** Returns the network interface that it belongs to, or null. */
  public String getInterfaceName() {
    return interfaceName;
  }
}
