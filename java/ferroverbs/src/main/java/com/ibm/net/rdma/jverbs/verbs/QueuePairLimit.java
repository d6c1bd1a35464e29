package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;
import java.util.Arrays;

/**
 * The sizes of a queue pair. One that is not set is 400 requests, 10 elements or 64 inline bytes,
 * or fewer if the device allows no more. One that is set is granted or refused.
 */
public class QueuePairLimit {
  private static final int DEFAULT_DEPTH = 400;
  private static final int DEFAULT_ELEMENTS = 10;
  private static final int DEFAULT_INLINE_BYTES = 64;

  private final long[] record;

  /** Starts with the defaults. */
  public QueuePairLimit() {
    record = new long[Abi.LIMITS_FIELDS];
    Arrays.fill(record, Abi.ABSENT);
  }

  QueuePairLimit(long[] granted) {
    record = granted.clone();
  }

  long[] toRecord() {
    long[] asked = new long[Abi.LIMITS_FIELDS];
    asked[Abi.LIMITS_SEND_DEPTH] = DEFAULT_DEPTH;
    asked[Abi.LIMITS_RECEIVE_DEPTH] = DEFAULT_DEPTH;
    asked[Abi.LIMITS_SEND_ELEMENTS] = DEFAULT_ELEMENTS;
    asked[Abi.LIMITS_RECEIVE_ELEMENTS] = DEFAULT_ELEMENTS;
    asked[Abi.LIMITS_INLINE_BYTES] = DEFAULT_INLINE_BYTES;
    Arrays.setAll(
        asked,
        field -> record[field] == Abi.ABSENT ? Abi.LIMITS_UP_TO | asked[field] : record[field]);
    return asked;
  }

  private int get(int field, int otherwise) {
    return record[field] == Abi.ABSENT ? otherwise : (int) record[field];
  }

  /** Returns the depth of the send queue. */
  public int getMaxSendWorkRequest() {
    return get(Abi.LIMITS_SEND_DEPTH, DEFAULT_DEPTH);
  }

  /**
   * Sets the depth of the send queue. A request keeps its place until its completion is polled, or
   * a later one's if it is unsignalled.
   */
  public void setMaxSendWorkRequest(int n) {
    record[Abi.LIMITS_SEND_DEPTH] = Checks.notNegative("the send depth", n);
  }

  /** Returns the depth of the receive queue. */
  public int getMaxReceiveWorkRequest() {
    return get(Abi.LIMITS_RECEIVE_DEPTH, DEFAULT_DEPTH);
  }

  /** Sets the depth of the receive queue. */
  public void setMaxReceiveWorkRequest(int n) {
    record[Abi.LIMITS_RECEIVE_DEPTH] = Checks.notNegative("the receive depth", n);
  }

  /** Returns the most elements in one request of the send queue. */
  public int getMaxSendSge() {
    return get(Abi.LIMITS_SEND_ELEMENTS, DEFAULT_ELEMENTS);
  }

  /** Sets the most elements in one request of the send queue. */
  public void setMaxSendSge(int n) {
    record[Abi.LIMITS_SEND_ELEMENTS] = Checks.notNegative("the number of send elements", n);
  }

  /** Returns the most elements in one receive. */
  public int getMaxReceiveSge() {
    return get(Abi.LIMITS_RECEIVE_ELEMENTS, DEFAULT_ELEMENTS);
  }

  /** Sets the most elements in one receive. */
  public void setMaxReceiveSge(int n) {
    record[Abi.LIMITS_RECEIVE_ELEMENTS] = Checks.notNegative("the number of receive elements", n);
  }

  /** Returns the most bytes in one inline request. */
  public int getMaxInlineData() {
    return get(Abi.LIMITS_INLINE_BYTES, DEFAULT_INLINE_BYTES);
  }

  /** Sets the most bytes in one inline request. */
  public void setMaxInlineData(int bytes) {
    record[Abi.LIMITS_INLINE_BYTES] = Checks.notNegative("the inline size", bytes);
  }
}
