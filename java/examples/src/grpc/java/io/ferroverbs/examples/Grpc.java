package io.ferroverbs.examples;

import static io.ferroverbs.examples.Jvms.PATIENCE;
import static io.ferroverbs.examples.Jvms.require;

import com.google.protobuf.ByteString;
import com.google.protobuf.BytesValue;
import io.ferroverbs.netty.RdmaIoHandler;
import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.grpc.CallOptions;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.Server;
import io.grpc.ServerServiceDefinition;
import io.grpc.StatusRuntimeException;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.protobuf.ProtoUtils;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import io.netty.channel.EventLoopGroup;
import io.netty.channel.MultiThreadIoEventLoopGroup;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;

/** Serves gRPC over RDMA, to a client in another process. Only the two builders know of RDMA. */
public final class Grpc {
  private static final int CALLS = 2000;

  /** What protoc would generate for {@code rpc Echo(BytesValue) returns (BytesValue)}. */
  private static final MethodDescriptor<BytesValue, BytesValue> ECHO =
      MethodDescriptor.newBuilder(
              ProtoUtils.marshaller(BytesValue.getDefaultInstance()),
              ProtoUtils.marshaller(BytesValue.getDefaultInstance()))
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("example.Mirror/Echo")
          .build();

  private Grpc() {}

  /** Takes an address of this host, or else uses loopback. */
  public static void main(String[] arguments) throws InterruptedException {
    Jvms.play(Grpc.class, arguments, Grpc::serve, (server, number) -> call(server));
  }

  private static void serve(InetSocketAddress anyPort, Jvms clients)
      throws IOException, InterruptedException {
    EventLoopGroup loop = new MultiThreadIoEventLoopGroup(1, RdmaIoHandler.newFactory());
    try {
      Server server =
          NettyServerBuilder.forAddress(anyPort)
              .channelType(RdmaServerSocketChannel.class)
              .bossEventLoopGroup(loop)
              .workerEventLoopGroup(loop)
              .addService(
                  ServerServiceDefinition.builder("example.Mirror")
                      .addMethod(ECHO, ServerCalls.asyncUnaryCall(Grpc::echo))
                      .build())
              .build()
              .start();
      clients.start((InetSocketAddress) server.getListenSockets().get(0)).waitFor();
      server.shutdown().awaitTermination();
    } finally {
      loop.shutdownGracefully(0, PATIENCE.toSeconds(), TimeUnit.SECONDS);
    }
  }

  private static void echo(BytesValue request, StreamObserver<BytesValue> answers) {
    answers.onNext(request);
    answers.onCompleted();
  }

  private static void call(InetSocketAddress server) throws IOException {
    EventLoopGroup loop = new MultiThreadIoEventLoopGroup(1, RdmaIoHandler.newFactory());
    ManagedChannel channel =
        NettyChannelBuilder.forAddress(server)
            .channelType(RdmaSocketChannel.class, InetSocketAddress.class)
            .eventLoopGroup(loop)
            .usePlaintext()
            .build();
    try {
      long bytes = 0;
      for (int number = 0; number < CALLS; number++) {
        BytesValue request = request(number);
        CallOptions inTime = CallOptions.DEFAULT.withDeadlineAfter(PATIENCE);
        require(
            request.equals(ClientCalls.blockingUnaryCall(channel, ECHO, inTime, request)),
            "an answer has changed");
        bytes += request.getValue().size();
      }
      System.out.printf(
          "%d gRPC calls of %d bytes in all went over RDMA, and their answers were verified%n",
          CALLS, bytes);
    } catch (StatusRuntimeException failure) {
      throw new IOException(failure.getMessage() + ": " + failure.getCause(), failure);
    } finally {
      channel.shutdownNow();
      loop.shutdownGracefully(0, PATIENCE.toSeconds(), TimeUnit.SECONDS);
    }
  }

  /** Most are short, and every hundredth is more than a stream holds. */
  private static BytesValue request(int number) {
    byte[] bytes = new byte[number % 100 == 99 ? 3 << 20 : number];
    new SplittableRandom(number).nextBytes(bytes);
    return BytesValue.of(ByteString.copyFrom(bytes));
  }
}
