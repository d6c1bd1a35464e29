package io.ferroverbs.benchmarks;

import com.ibm.net.rdma.jverbs.verbs.AddressAttribute;
import com.ibm.net.rdma.jverbs.verbs.CompletionQueue;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.PollCQMethod;
import com.ibm.net.rdma.jverbs.verbs.PostSendMethod;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.QueuePairLimit;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.WorkCompletion;
import io.ferroverbs.disni.DisniSend;
import java.io.IOException;
import java.util.Arrays;
import java.util.LinkedList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OperationsPerInvocation;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.Options;
import org.openjdk.jmh.runner.options.OptionsBuilder;
import org.openjdk.jmh.runner.options.VerboseMode;
import org.openjdk.jmh.util.Statistics;

/** What the binding adds to each send, on a libibverbs that completes every send at once. */
@State(Scope.Thread)
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.NANOSECONDS)
@Warmup(iterations = 4, time = 200, timeUnit = TimeUnit.MILLISECONDS)
@Measurement(iterations = 150, time = 10, timeUnit = TimeUnit.MILLISECONDS)
public class BindingCost {
  private static final int LIST = 32;

  private final WorkCompletion[] polled = new WorkCompletion[LIST];
  private final MinimalBinding minimal = new MinimalBinding();
  private QueuePair queuePair;
  private List<SendWorkRequest> single;
  private PostSendMethod postOne;
  private PostSendMethod postInline;
  private PostSendMethod postList;
  private PollCQMethod pollOne;
  private PollCQMethod pollList;
  private DisniSend disni;

  /** Runs the benchmark with this name in a JVM of its own, and prints its best iteration. */
  public static void main(String[] arguments) throws RunnerException {
    Options options =
        new OptionsBuilder()
            .include("\\." + arguments[0] + "$")
            .forks(1)
            .shouldFailOnError(true)
            .verbosity(VerboseMode.SILENT)
            .build();
    Statistics times = new Runner(options).runSingle().getPrimaryResult().getStatistics();
    System.out.println("ns=" + times.getMin());
  }

  @Setup
  public void connect() throws IOException {
    VerbsContext device = VerbsContext.open("standin0");
    ProtectionDomain domain = device.allocProtectionDomain();
    CompletionQueue queue = device.createCompletionQueue(null, LIST, 0);
    QueuePairLimit limit = new QueuePairLimit();
    limit.setMaxInlineData(64);
    queuePair =
        domain.createQueuePair(
            new QueuePairInitAttribute(limit, QueuePair.Type.IBV_QPT_RC, queue, queue));
    queuePair.modify(QueuePairAttribute.toInit(1, 0));
    queuePair.modify(QueuePairAttribute.toReadyToReceive(new AddressAttribute(1, 1), 1, 0));
    queuePair.modify(QueuePairAttribute.toReadyToSend(0));

    MemoryRegion region = domain.allocateMemoryRegion(8, 0);
    single = sends(region, 1, 0);
    postOne = queuePair.preparePostSend(single);
    postInline = queuePair.preparePostSend(sends(region, 1, SendWorkRequest.IBV_SEND_INLINE));
    postList = queuePair.preparePostSend(sends(region, LIST, 0));
    Arrays.setAll(polled, index -> new WorkCompletion());
    pollOne = queue.pollCQ(polled, 1);
    pollList = queue.pollCQ(polled, LIST);
    disni = new DisniSend(queuePair, region);
  }

  private static List<SendWorkRequest> sends(MemoryRegion region, int count, int flags) {
    List<SendWorkRequest> requests = new LinkedList<>();
    for (int id = 0; id < count; id++) {
      SendWorkRequest request = new SendWorkRequest();
      request.setWorkRequestId(id);
      request.setSendFlags(SendWorkRequest.IBV_SEND_SIGNALED | flags);
      request
          .getSgeList()
          .add(new ScatterGatherElement(region.getAddress(), 8, region.getLocalKey()));
      requests.add(request);
    }
    return requests;
  }

  private void verify(PollCQMethod poll, int count) {
    if (poll.getPolls() != count) {
      throw new IllegalStateException(poll.getPolls() + " of " + count + " sends completed");
    }
    for (int id = 0; id < count; id++) {
      if (polled[id].getWorkRequestId() != id
          || polled[id].getStatus() != WorkCompletion.Status.IBV_WC_SUCCESS) {
        throw new IllegalStateException("in place " + id + ": " + polled[id]);
      }
    }
  }

  @Benchmark
  public void minimal() {
    minimal.postAndPoll();
  }

  @Benchmark
  public void prepared() {
    postOne.execute();
    verify(pollOne.execute(), 1);
  }

  @Benchmark
  public void disni() throws IOException {
    disni.postAndPoll();
  }

  @Benchmark
  public void inline() {
    postInline.execute();
    verify(pollOne.execute(), 1);
  }

  @Benchmark
  @OperationsPerInvocation(LIST)
  public void lists() {
    postList.execute();
    verify(pollList.execute(), LIST);
  }

  @Benchmark
  public void preparedEachTime() throws IOException {
    queuePair.preparePostSend(single).execute().free();
    verify(pollOne.execute(), 1);
  }

  @Benchmark
  public void oneCall() {
    postOne.executeAndPoll(pollOne);
    verify(pollOne, 1);
  }
}
