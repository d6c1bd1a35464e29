package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** The state of one port at the time it was queried. */
public final class PortAttribute {
  /** The state of a port's link. */
  public enum State {
    /** Down. */
    IBV_PORT_DOWN(Abi.LINK_STATE_DOWN),
    /** Up, but not yet configured by a subnet manager. */
    IBV_PORT_INIT(Abi.LINK_STATE_INIT),
    /** Configured, but not yet active. */
    IBV_PORT_ARMED(Abi.LINK_STATE_ARMED),
    /** Active. */
    IBV_PORT_ACTIVE(Abi.LINK_STATE_ACTIVE),
    /** Active, but recovering from a link error. */
    IBV_PORT_ACTIVE_DEFER(Abi.LINK_STATE_ACTIVE_DEFER);

    private static final Codes<State> CODES = new Codes<>(values(), state -> state.code);

    private final int code;

    State(int code) {
      this.code = code;
    }
  }

  /** What a port is attached to. */
  public enum LinkLayer {
    /** No physical link, or one that the driver does not name. */
    IBV_LINK_LAYER_UNSPECIFIED,
    /** InfiniBand. */
    IBV_LINK_LAYER_INFINIBAND,
    /** Ethernet, on which an address needs a global route. */
    IBV_LINK_LAYER_ETHERNET
  }

  /** The most payload in one packet. */
  public enum Mtu {
    /** 256 bytes. */
    IBV_MTU_256(Abi.MTU_BYTES256),
    /** 512 bytes. */
    IBV_MTU_512(Abi.MTU_BYTES512),
    /** 1024 bytes. */
    IBV_MTU_1024(Abi.MTU_BYTES1024),
    /** 2048 bytes. */
    IBV_MTU_2048(Abi.MTU_BYTES2048),
    /** 4096 bytes. */
    IBV_MTU_4096(Abi.MTU_BYTES4096);

    static final Codes<Mtu> CODES = new Codes<>(values(), Mtu::getValue);

    private final int value;

    Mtu(int value) {
      this.value = value;
    }

    /** Returns the number in C's {@code ibv_mtu}. */
    public int getValue() {
      return value;
    }

    /** Returns the size in bytes. */
    public int getBytes() {
      return 128 << value;
    }
  }

  private final long[] record;

  PortAttribute(long[] record) {
    this.record = record;
  }

  /** Returns whether the link is up. */
  public State getState() {
    return State.CODES.find(record[Abi.PORT_STATE], State.IBV_PORT_DOWN);
  }

  /** Returns what the port is attached to. */
  public LinkLayer getLinkLayer() {
    return switch ((int) record[Abi.PORT_LINK_LAYER]) {
      case Abi.LINK_LAYER_INFINI_BAND -> LinkLayer.IBV_LINK_LAYER_INFINIBAND;
      case Abi.LINK_LAYER_ETHERNET -> LinkLayer.IBV_LINK_LAYER_ETHERNET;
      default -> LinkLayer.IBV_LINK_LAYER_UNSPECIFIED;
    };
  }

  /** Returns the largest packet payload that the port could use. */
  public Mtu getMaxMtu() {
    return Mtu.CODES.find(record[Abi.PORT_MAX_MTU], Mtu.IBV_MTU_256);
  }

  /** Returns the largest packet payload that the port uses now. */
  public Mtu getActiveMtu() {
    return Mtu.CODES.find(record[Abi.PORT_ACTIVE_MTU], Mtu.IBV_MTU_256);
  }

  /** Returns the InfiniBand local identifier, or zero on Ethernet. */
  public int getLid() {
    return (int) record[Abi.PORT_LID];
  }

  /** Returns the number of entries in the GID table. */
  public int getGidTableLength() {
    return (int) record[Abi.PORT_GID_TABLE_LEN];
  }

  /** Returns the length of the longest message, in bytes. */
  public long getMaxMessageSize() {
    return record[Abi.PORT_MAX_MESSAGE_SIZE];
  }
}
