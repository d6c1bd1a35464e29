package io.ferroverbs.netty.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.netty.RdmaServerSocketChannel;
import io.ferroverbs.netty.RdmaSocketChannel;
import io.grpc.netty.NettyChannelBuilder;
import java.net.InetSocketAddress;
import java.util.List;
import java.util.Random;
import org.apache.arrow.flight.FlightClient;
import org.apache.arrow.flight.FlightDescriptor;
import org.apache.arrow.flight.FlightGrpcUtils;
import org.apache.arrow.flight.FlightServer;
import org.apache.arrow.flight.FlightStream;
import org.apache.arrow.flight.Location;
import org.apache.arrow.flight.NoOpFlightProducer;
import org.apache.arrow.memory.BufferAllocator;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.BigIntVector;
import org.apache.arrow.vector.VarCharVector;
import org.apache.arrow.vector.VectorSchemaRoot;
import org.apache.arrow.vector.types.pojo.ArrowType;
import org.apache.arrow.vector.types.pojo.Field;
import org.apache.arrow.vector.types.pojo.Schema;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;

@ExtendWith(Leaks.class)
@SuppressWarnings("try") // Flight's close methods declare InterruptedException.
class FlightTest {
  private static final Schema SCHEMA =
      new Schema(
          List.of(
              Field.nullable("id", new ArrowType.Int(64, true)),
              Field.nullable("name", ArrowType.Utf8.INSTANCE)));

  private static final class Mirror extends NoOpFlightProducer {
    @Override
    public void doExchange(CallContext context, FlightStream reader, ServerStreamListener writer) {
      writer.setUseZeroCopy(false);
      writer.start(reader.getRoot());
      while (reader.next()) {
        writer.putNext();
      }
      writer.completed();
    }
  }

  private static void fill(VectorSchemaRoot batch, int rows) {
    Random dice = new Random(rows);
    batch.allocateNew();
    for (int row = 0; row < rows; row++) {
      ((BigIntVector) batch.getVector("id")).setSafe(row, dice.nextLong());
      if (dice.nextInt(10) > 0) {
        ((VarCharVector) batch.getVector("name"))
            .setSafe(row, ("row " + dice.nextInt()).getBytes(UTF_8));
      }
    }
    batch.setRowCount(rows);
  }

  @Test
  void batchesComeBackAsTheyWereSent() throws Exception {
    String host = Transport.ANY_PORT.getHostString();
    try (BufferAllocator memory = new RootAllocator();
        FlightServer server =
            FlightServer.builder(memory, Location.forGrpcInsecure(host, 0), new Mirror())
                .transportHint("netty.channelType", RdmaServerSocketChannel.class)
                .transportHint("netty.bossEventLoopGroup", Transport.BOSS)
                .transportHint("netty.workerEventLoopGroup", Transport.WORKERS)
                .build()
                .start();
        FlightClient client =
            FlightGrpcUtils.createFlightClient(
                memory,
                NettyChannelBuilder.forAddress(host, server.getPort())
                    .channelType(RdmaSocketChannel.class, InetSocketAddress.class)
                    .eventLoopGroup(Transport.WORKERS)
                    .usePlaintext()
                    .maxInboundMessageSize(Integer.MAX_VALUE)
                    .build());
        VectorSchemaRoot sent = VectorSchemaRoot.create(SCHEMA, memory);
        FlightClient.ExchangeReaderWriter call =
            client.doExchange(FlightDescriptor.path("mirror"))) {
      call.getWriter().start(sent);
      for (int rows : new int[] {1, 1000, 300_000, 7, 65_536}) {
        fill(sent, rows);
        call.getWriter().putNext();
        assertTrue(call.getReader().next());
        assertEquals(rows, call.getReader().getRoot().getRowCount());
        assertTrue(
            sent.equals(call.getReader().getRoot()), "the batch of " + rows + " rows differs");
      }
      call.getWriter().completed();
      assertFalse(call.getReader().next());
    }
  }
}
