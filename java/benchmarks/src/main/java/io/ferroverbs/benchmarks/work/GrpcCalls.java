package io.ferroverbs.benchmarks.work;

import io.grpc.CallOptions;
import io.grpc.KnownLength;
import io.grpc.ManagedChannel;
import io.grpc.MethodDescriptor;
import io.grpc.ServerServiceDefinition;
import io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.NettyServerBuilder;
import io.grpc.stub.ClientCalls;
import io.grpc.stub.ServerCalls;
import io.grpc.stub.StreamObserver;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.atomic.LongAdder;

/** Unary echo calls over a Netty transport. Each answer starts the next call. */
final class GrpcCalls {
  /** Two cores take this long to compile both JVMs' share of gRPC while they run it. */
  private static final long WARM_UP_MILLIS = 16_000;

  private static final MethodDescriptor<byte[], byte[]> ECHO =
      MethodDescriptor.newBuilder(new Bytes(), new Bytes())
          .setType(MethodDescriptor.MethodType.UNARY)
          .setFullMethodName("bench.Echo/Echo")
          .build();

  private GrpcCalls() {}

  private static final class Bytes implements MethodDescriptor.Marshaller<byte[]> {
    private static final class Message extends ByteArrayInputStream implements KnownLength {
      Message(byte[] bytes) {
        super(bytes);
      }
    }

    @Override
    public InputStream stream(byte[] bytes) {
      return new Message(bytes);
    }

    @Override
    public byte[] parse(InputStream stream) {
      try {
        return stream.readNBytes(stream.available());
      } catch (IOException failure) {
        throw new UncheckedIOException(failure);
      }
    }
  }

  private static final class Caller implements StreamObserver<byte[]> {
    private final ManagedChannel channel;
    private final LongAdder done;
    private final int size;
    private byte[] request;
    private long number;

    Caller(ManagedChannel channel, LongAdder done, int size) {
      this.channel = channel;
      this.done = done;
      this.size = size;
    }

    void call() {
      request = ByteBuffer.allocate(size).putLong(number++).array();
      ClientCalls.asyncUnaryCall(channel.newCall(ECHO, CallOptions.DEFAULT), request, this);
    }

    @Override
    public void onNext(byte[] answer) {
      Side.require(Arrays.equals(request, answer), "an answer differs from its request");
    }

    @Override
    public void onError(Throwable cause) {
      NettyTransport.fail(cause);
    }

    @Override
    public void onCompleted() {
      done.increment();
      call();
    }
  }

  /**
   * If {@code isDirect}, the service and the callbacks run on the event loops, and not on gRPC's
   * own threads.
   */
  static void measure(Side side, boolean isDirect) throws IOException, InterruptedException {
    NettyTransport transport = NettyTransport.of(side);
    if (side.isServer()) {
      serve(transport, isDirect);
      return;
    }
    NettyChannelBuilder builder =
        NettyChannelBuilder.forAddress(transport.address())
            .channelType(transport.client(), transport.address().getClass())
            .eventLoopGroup(transport.loop())
            .overrideAuthority("localhost")
            .usePlaintext();
    ManagedChannel channel = (isDirect ? builder.directExecutor() : builder).build();
    LongAdder done = new LongAdder();
    for (int index = 0; index < side.connections(); index++) {
      new Caller(channel, done, side.size()).call();
    }
    NettyTransport.watch(done::sum, WARM_UP_MILLIS);
  }

  private static void serve(NettyTransport transport, boolean isDirect) throws IOException {
    ServerCalls.UnaryMethod<byte[], byte[]> echo =
        (request, answers) -> {
          answers.onNext(request);
          answers.onCompleted();
        };
    NettyServerBuilder builder =
        NettyServerBuilder.forAddress(transport.address())
            .channelType(transport.server())
            .bossEventLoopGroup(transport.loop())
            .workerEventLoopGroup(transport.loop())
            .addService(
                ServerServiceDefinition.builder("bench.Echo")
                    .addMethod(ECHO, ServerCalls.asyncUnaryCall(echo))
                    .build());
    (isDirect ? builder.directExecutor() : builder).build().start();
    Side.listening();
  }
}
