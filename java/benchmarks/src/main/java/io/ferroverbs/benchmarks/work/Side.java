package io.ferroverbs.benchmarks.work;

import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode;
import java.net.InetSocketAddress;
import java.nio.file.Path;

/**
 * One side of one measurement: {@code WORK server|client PORT SIZE [CONNECTIONS]}.
 *
 * <p>A server prints a line once it listens. A client prints one once it is at work, and then
 * {@code ns=} and the time of one operation, and any other figures in the same form.
 */
public record Side(boolean isServer, InetSocketAddress address, int size, int connections) {
  /** In place of a message's number: there are no more. */
  static final long STOP = -1;

  private static final long LINGER_NANOS = 30_000_000;
  private static final long PAUSE_NANOS = 200_000;

  public static void main(String[] arguments) throws Exception {
    Side side =
        new Side(
            arguments[1].equals("server"),
            new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[2])),
            Integer.parseInt(arguments[3]),
            arguments.length > 4 ? Integer.parseInt(arguments[4]) : 1);
    switch (arguments[0]) {
      case "send-latency" -> new Sends(side, false).pingPong(side);
      case "send-percentiles" -> new Sends(side, false).timeEach(side);
      case "send-in-turn" -> new Sends(side, true).pingPong(side);
      case "sleeping-latency" -> new Sends(side, new Links(side, true), false, 1).pingPong(side);
      case "socket-latency" -> new Nio(Sockets.connect(side)).pingPong(side);
      case "write-once" -> SinglePass.measure(side, Opcode.IBV_WR_RDMA_WRITE);
      case "read-once" -> SinglePass.measure(side, Opcode.IBV_WR_RDMA_READ);
      case "send-once" -> SinglePass.measure(side, Opcode.IBV_WR_SEND);
      case "idle" -> Idle.measure(side);
      case "write-latency" -> new Writes(side).pingPong(side);
      case "send-stream" -> SendStream.measure(side);
      case "write-stream" -> OneSidedStream.measure(side, true);
      case "read-stream" -> OneSidedStream.measure(side, false);
      case "message-latency" -> new Transfers.Messages(side).pingPong(side);
      case "put-latency" -> new Transfers.Puts(side).pingPong(side);
      case "calls" -> new Calls(side, false, 0).overWorker();
      case "paced-calls" -> new Calls(side, false, PAUSE_NANOS).overWorker();
      case "virtual-calls" -> new Calls(side, true, 0).overWorker();
      case "socket-calls" -> new Calls(side, false, 0).overSocket();
      case "socket-paced-calls" -> new Calls(side, false, PAUSE_NANOS).overSocket();
      case "socket-virtual-calls" -> new Calls(side, true, 0).overSocket();
      case "file-ranges" -> FileRanges.overWorker(side);
      case "socket-file-ranges" -> FileRanges.overSocket(side);
      case "nio-latency" -> new Nio(side).pingPong(side);
      case "nio-stream" -> new Nio(side).stream(side);
      case "netty-latency" -> NettyBytes.pingPong(side);
      case "netty-stream" -> NettyBytes.stream(side);
      case "netty-idle" -> NettyBytes.idle(side);
      case "grpc-calls" -> GrpcCalls.measure(side, false);
      case "grpc-direct-calls" -> GrpcCalls.measure(side, true);
      case "jucx-latency" -> new Jucx(side).pingPong(side);
      case "jucx-stream" -> new Jucx(side).stream(side);
      default -> throw new IllegalArgumentException("there is no work " + arguments[0]);
    }
    // The core stays busy, and so in its place, until the driver has taken over.
    for (long start = System.nanoTime(); System.nanoTime() - start < LINGER_NANOS; ) {
      Thread.onSpinWait();
    }
    // A server stays until its input ends, so that its last message is not cut off.
    if (side.isServer) {
      System.in.read();
    }
  }

  /** Names a file that belongs to this measurement. */
  Path file(String kind) {
    return Path.of(System.getProperty("java.io.tmpdir"), kind + "-" + address.getPort());
  }

  static void listening() {
    System.out.println("listening");
  }

  static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw new IllegalStateException(otherwise);
    }
  }
}
