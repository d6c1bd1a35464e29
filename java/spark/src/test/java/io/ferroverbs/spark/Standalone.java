package io.ferroverbs.spark;

import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** Spark's own cluster manager, whose workers can be in different network namespaces. */
final class Standalone implements AutoCloseable {
  private final String home;
  private final String scala;
  private final Path scratch;
  private final List<Process> daemons = new ArrayList<>();

  Standalone(int spark, Path scratch) throws IOException {
    home = new ProcessBuilder("tools/spark-home", "" + spark).start().inputReader().readLine();
    scala = spark == 3 ? "2.12" : "2.13";
    this.scratch = scratch;
  }

  void startMaster(String ip) throws IOException {
    start(List.of(), ip, "master.Master");
  }

  void startWorker(List<String> launcher, String ip, String master) throws IOException {
    String work = scratch.resolve(ip).toString();
    start(launcher, ip, "worker.Worker", "--cores", "1", "--memory", "1g", "-d", work, master);
  }

  private void start(List<String> launcher, String ip, String daemon, String... arguments)
      throws IOException {
    List<String> command = new ArrayList<>(launcher);
    command.addAll(List.of(home + "/bin/spark-class", "org.apache.spark.deploy." + daemon));
    command.addAll(List.of("--host", ip));
    command.addAll(List.of(arguments));
    ProcessBuilder builder = new ProcessBuilder(command).redirectErrorStream(true);
    builder.environment().put("SPARK_HOME", home);
    builder.environment().put("SPARK_SCALA_VERSION", scala);
    builder.environment().put("SPARK_LOCAL_IP", ip);
    builder.environment().put("SPARK_LOCAL_HOSTNAME", ip);
    builder.environment().put("SPARK_LOCAL_DIRS", scratch.toString());
    daemons.add(builder.redirectOutput(scratch.resolve(daemon + ip).toFile()).start());
  }

  @Override
  public void close() {
    daemons.forEach(Submission::end);
    daemons.forEach(daemon -> daemon.onExit().join());
  }
}
