package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import io.ferroverbs.Ferroverbs;
import io.ferroverbs.transfer.Worker;
import io.ferroverbs.transfer.WorkerOptions;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.FutureTask;
import picocli.CommandLine.Command;

@Command(
    name = "selftest",
    description = {
      "Runs a short conformance check, and prints a report to send to the project.",
      "Without -s or a host it checks each adapter of this host against itself."
          + " The default port is "
          + SelfTest.PORT
          + "."
    },
    footer = {
      "",
      "  ferroverbs selftest",
      "  ferroverbs selftest -s 10.0.0.1",
      "  ferroverbs selftest 10.0.0.1"
    })
final class SelfTest extends TwoEnded {
  static final int PORT = 7472;

  private int checks;
  private int failures;

  private record Platform(String ferroverbs, String linux, String architecture, String java)
      implements Result {
    @Override
    public String text() {
      return Result.format(
          "ferroverbs %s on Linux %s, %s, Java %s", ferroverbs, linux, architecture, java);
    }
  }

  private record Verdict(int checks, int failed) implements Result {
    @Override
    public String text() {
      return Result.format(
          "%d checks, %d failed. Please send this report to the project, whatever it says",
          checks, failed);
    }
  }

  interface Check {
    /** Returns what it found. */
    String run() throws IOException, InterruptedException;
  }

  SelfTest() {
    super(PORT);
  }

  @Override
  void runAlone() throws IOException, InterruptedException {
    requireUsage(!hasEndOptions(), ROLES);
    describeHost();
    for (Device device : candidates()) {
      print(device);
      check("connection", () -> checkAgainstItself(device));
    }
    conclude();
  }

  /** The adapters that can connect, or else the embedded devices. */
  private List<Device> candidates() throws IOException {
    if (namedDevice() != null) {
      return List.of(Device.describe(namedDevice()));
    }
    List<Device> adapters = new ArrayList<>();
    List<Device> embedded = new ArrayList<>();
    for (String name : deviceNames()) {
      try {
        Device device = Device.describe(VerbsContext.open(name));
        if (device.embedded()) {
          embedded.add(device);
        } else if (device.canConnect()) {
          adapters.add(device);
        } else {
          print(
              Finding.warning("device", name + " cannot connect, and is left out", "Run `doctor`"));
        }
      } catch (IOException failure) {
        print(Finding.warning("device", failure.getMessage(), "Run `doctor`"));
      }
    }
    return adapters.isEmpty() ? embedded : adapters;
  }

  private String checkAgainstItself(Device described) throws IOException, InterruptedException {
    InetAddress own = described.ownAddress();
    VerbsContext device = VerbsContext.open(described.name());
    try (Worker server = openWorker(device)) {
      InetSocketAddress address = server.listen(new InetSocketAddress(own, 0));
      // A server that fails also fails its client, which says why.
      new Thread(new FutureTask<>(() -> WorkerChecks.serve(server, address, timeout))).start();
      try (Worker client = openWorker(device)) {
        return checkAgainst(client, address);
      }
    }
  }

  @Override
  void visit(InetSocketAddress source, InetSocketAddress server)
      throws IOException, InterruptedException {
    requireUsage(source == null, "selftest has no -I. Choose the adapter with --device");
    describeHost();
    try (Worker client = openWorker(namedDevice())) {
      String remedy = "Run `selftest -s` at that address, and `doctor` at both ends";
      check("connection", remedy, () -> checkAgainst(client, server));
      print(Device.describe(client.getProtectionDomain().getContext()));
    }
    conclude();
  }

  private String checkAgainst(Worker client, InetSocketAddress server)
      throws IOException, InterruptedException {
    WorkerChecks worker = new WorkerChecks(client.connect(server), timeout);
    VerbsContext device = client.getProtectionDomain().getContext();
    InetSocketAddress verbs = new InetSocketAddress(server.getAddress(), worker.verbsPort());
    // Each has a connection of its own, so that one failure does not hide the rest.
    for (VerbsChecks.Step step : VerbsChecks.stepsFor(device.queryDevice())) {
      check(
          step.name(),
          () -> {
            try (Connections<VerbsChecks> connections =
                new Connections<>(device, timeout, VerbsChecks::new)) {
              return step.body().run(connections.connect(null, verbs));
            }
          });
    }
    check("messages", worker::messages);
    check("put and get", worker::putAndGet);
    check("close", worker::close);
    return "a worker on " + device + " has reached " + Address.format(server);
  }

  @Override
  void serve(InetSocketAddress own) throws IOException {
    try (Worker server = openWorker(namedDevice())) {
      InetSocketAddress address = server.listen(own);
      announce(address);
      do {
        try {
          print(Finding.ok("served", WorkerChecks.serve(server, address, timeout)));
        } catch (IOException failure) {
          reportOrThrow(failure, server.isClosed());
        }
      } while (persistent);
    }
  }

  private Worker openWorker(VerbsContext device) throws IOException {
    WorkerOptions options = new WorkerOptions().setTimeout(timeout);
    return Worker.open(device == null ? options : options.setDevice(device.getDeviceName()));
  }

  private void describeHost() throws IOException {
    Ferroverbs.ensureAvailable();
    print(
        new Platform(
            Ferroverbs.getVersion(),
            System.getProperty("os.version"),
            System.getProperty("os.arch"),
            Runtime.version().toString()));
    new Host(Path.of("/")).examine(VerbsContext.getDeviceNames()).forEach(this::print);
  }

  private void check(String name, Check check) throws InterruptedException {
    check(name, "If `doctor` finds no cause, the fault may be ours", check);
  }

  private void check(String name, String remedy, Check check) throws InterruptedException {
    checks++;
    try {
      print(Finding.ok(name, check.run()));
    } catch (IOException failure) {
      failures++;
      print(Finding.problem(name, failure, remedy));
    }
  }

  private void conclude() throws IOException {
    print(new Verdict(checks, failures));
    if (failures > 0) {
      throw new IOException(failures + " of " + checks + " checks failed");
    }
  }
}
