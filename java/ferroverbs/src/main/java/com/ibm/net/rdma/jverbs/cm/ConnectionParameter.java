package com.ibm.net.rdma.jverbs.cm;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Checks;

/** What one side asks of a connection. The ranges are checked by connect and accept. */
public class ConnectionParameter {
  /** As a read depth, the most that the device allows. */
  public static final int DEVICE_MAXIMUM = Abi.ABSENT;

  private static final int MOST_RETRIES = 7;

  private int responderResources;
  private int initiatorDepth;
  private int retryCount;
  private int rnrRetryCount;
  private byte[] privateData = {};

  /** Starts with the device's greatest read depths, and both retry counts at 7. */
  public ConnectionParameter() {
    this(DEVICE_MAXIMUM, DEVICE_MAXIMUM, MOST_RETRIES, MOST_RETRIES);
  }

  /** Starts with these numbers, which the setters describe. */
  public ConnectionParameter(
      int responderResources, int initiatorDepth, int retryCount, int rnrRetryCount) {
    this.responderResources = responderResources;
    this.initiatorDepth = initiatorDepth;
    this.retryCount = retryCount;
    this.rnrRetryCount = rnrRetryCount;
  }

  long[] toRecord() {
    long[] record = new long[Abi.PARAMETER_FIELDS];
    record[Abi.PARAMETER_RESPONDER_RESOURCES] = getResponderResources();
    record[Abi.PARAMETER_INITIATOR_DEPTH] = getInitiatorDepth();
    record[Abi.PARAMETER_RETRY_COUNT] = getRetryCount();
    record[Abi.PARAMETER_RNR_RETRY_COUNT] = getRnrRetryCount();
    return record;
  }

  /** Returns the responder resources. */
  public int getResponderResources() {
    return responderResources;
  }

  /** Sets the most incoming reads and atomic operations at once. */
  public void setResponderResources(int n) {
    responderResources = n;
  }

  /** Returns the initiator depth. */
  public int getInitiatorDepth() {
    return initiatorDepth;
  }

  /** Sets the most outgoing reads and atomic operations at once. Further ones wait their turn. */
  public void setInitiatorDepth(int n) {
    initiatorDepth = n;
  }

  /** Returns the retry count. */
  public int getRetryCount() {
    return retryCount;
  }

  /** Sets how often to resend after a timeout, up to 7. */
  public void setRetryCount(int n) {
    retryCount = n;
  }

  /** Returns the receiver-not-ready retry count. */
  public int getRnrRetryCount() {
    return rnrRetryCount;
  }

  /** Sets how often the peer resends when this side has no receive posted. 7 is no limit. */
  public void setRnrRetryCount(int n) {
    rnrRetryCount = n;
  }

  /** Returns a copy of the private data. */
  public byte[] getPrivateData() {
    return privateData.clone();
  }

  /**
   * Sets bytes for the peer's event. InfiniBand carries 56 on connect and 196 on accept; iWARP 255.
   */
  public void setPrivateData(byte[] data) {
    privateData = Checks.given("the private data", data).clone();
  }
}
