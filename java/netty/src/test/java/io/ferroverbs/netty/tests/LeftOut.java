package io.ferroverbs.netty.tests;

import static java.util.Map.entry;

import java.util.Map;
import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;

/** The stream tests of Netty's suite that are not run, each with its reason. */
final class LeftOut implements ExecutionCondition {
  private static final String OUTSIDE = "it dials an outside address. ChannelTest has its like";
  private static final String FAST_OPEN = "it needs TCP Fast Open";
  private static final String TCP_PEER = "its peer is a TCP socket. ChannelTest has its like";

  /** By class, or by class and method. */
  static final Map<String, String> REASONS =
      Map.ofEntries(
          entry("SocketConnectionAttemptTest.testConnectTimeout", OUTSIDE),
          entry("SocketConnectionAttemptTest.testConnectCancellation", OUTSIDE),
          entry("SocketConnectTest.testWriteWithFastOpenBeforeConnect", FAST_OPEN),
          entry(
              "SocketConnectTest.testWriteWithFastOpenBeforeConnectDirectBufferReaderIndex",
              FAST_OPEN),
          entry("SocketConnectTest.testWriteWithFastOpenBeforeConnectCompositeBuffer", FAST_OPEN),
          entry(
              "SocketConnectTest.testWriteWithFastOpenBeforeConnectCompositeBufferReaderIndex",
              FAST_OPEN),
          entry("SocketConnectTest.testWriteFromFastOpenInitialDataListener", FAST_OPEN),
          entry("SocketConnectTest.testShutdownOutputFromFastOpenConnectListener", FAST_OPEN),
          entry("SocketChannelNotYetConnectedTest.readMustBePendingUntilChannelIsActive", TCP_PEER),
          entry("SocketChannelEOFTest", TCP_PEER),
          entry("SocketShutdownOutputBySelfTest", TCP_PEER),
          entry("ServerSocketSuspendTest", TCP_PEER),
          entry(
              "SocketShutdownOutputByPeerTest",
              "its tests are run with a stream as the peer, in place of a TCP socket"),
          entry(
              "SocketSslLargeCertificateTest",
              "it makes its own NIO channels, and takes no transport"));

  @Override
  public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
    return context
        .getTestMethod()
        .map(test -> REASONS.get(test.getDeclaringClass().getSimpleName() + "." + test.getName()))
        .map(ConditionEvaluationResult::disabled)
        .orElse(ConditionEvaluationResult.enabled("it applies"));
  }
}
