package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Checks;

/** One contiguous piece of a registered region. */
public class ScatterGatherElement {
  private long address;
  private int length;
  private int localKey;

  /** Starts empty. */
  public ScatterGatherElement() {}

  /** Names {@code length} bytes at {@code address}, in the region that has this local key. */
  public ScatterGatherElement(long address, int length, int localKey) {
    this.address = address;
    this.length = Checks.notNegative("the element's length", length);
    this.localKey = localKey;
  }

  /** Returns the address of the first byte. */
  public long getAddress() {
    return address;
  }

  /** Sets the address of the first byte. */
  public void setAddress(long address) {
    this.address = address;
  }

  /** Returns the number of bytes. */
  public int getLength() {
    return length;
  }

  /** Sets the number of bytes. */
  public void setLength(int length) {
    this.length = Checks.notNegative("the element's length", length);
  }

  /** Returns the local key of the region. */
  public int getLocalKey() {
    return localKey;
  }

  /** Sets the local key of the region. */
  public void setLocalKey(int key) {
    localKey = key;
  }
}
