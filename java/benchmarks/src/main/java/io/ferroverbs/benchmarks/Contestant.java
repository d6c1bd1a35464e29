package io.ferroverbs.benchmarks;

import io.ferroverbs.benchmarks.work.Side;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/**
 * The commands that take one sample, with {@link #PORT} in place of a free port.
 *
 * @param server empty if the client works alone
 * @param pairs how many copies run at once, unpinned; or zero for one, pinned
 */
record Contestant(List<String> server, List<String> client, int pairs) {
  static final String PORT = "{port}";

  private static final String TOOLS = System.getProperty("tools");
  private static final String UCX = System.getProperty("ucx");
  private static final String STAND_IN = "LD_LIBRARY_PATH=" + TOOLS + "/stand-in";
  private static final List<String> JVM =
      words(
          Path.of(System.getProperty("java.home"), "bin", "java"),
          "--enable-native-access=ALL-UNNAMED",
          List.of("-Xms128m", "-Xmx128m", "-XX:+AlwaysPreTouch", "-XX:MaxDirectMemorySize=1g"),
          List.of("-cp", System.getProperty("java.class.path")));

  private static List<String> words(Object... parts) {
    return Stream.of(parts)
        .flatMap(part -> part instanceof List<?> list ? list.stream() : Stream.of(part))
        .map(String::valueOf)
        .toList();
  }

  private static Contestant alone(Object... command) {
    return new Contestant(List.of(), words(command), 0);
  }

  private static Contestant sides(List<String> start, Object... rest) {
    return new Contestant(
        words(start, "server", PORT, words(rest)), words(start, "client", PORT, words(rest)), 0);
  }

  static Contestant cLoop(int listLength) {
    return alone(STAND_IN, TOOLS + "/loop", listLength);
  }

  static Contestant jmh(String benchmark) {
    return alone(STAND_IN, JVM, BindingCost.class.getName(), benchmark);
  }

  static Contestant rustOnStandIn() {
    return alone(STAND_IN, rustAlone("stand-in", 8).client);
  }

  static Contestant rustAlone(String work, int size) {
    return alone(TOOLS + "/contestant", work, "client", 0, size);
  }

  static Contestant rust(String device, String work, int size) {
    return sides(words("FERROVERBS_DEVICE=" + device, TOOLS + "/contestant", work), size);
  }

  static Contestant java(String device, String work, int size) {
    return java(device, work, size, 1);
  }

  static Contestant java(String device, String work, int size, int connections) {
    List<String> start = words("FERROVERBS_DEVICE=" + device, JVM, Side.class.getName(), work);
    return sides(start, size, connections);
  }

  /** On a JDK with virtual threads, with the default heap and collector. */
  static Contestant newJava(String device, String work, int size, int threads) {
    List<String> jvm =
        words(
            Path.of(System.getProperty("newJdk"), "bin", "java"),
            "--enable-native-access=ALL-UNNAMED",
            "-Djava.io.tmpdir=" + System.getProperty("java.io.tmpdir"),
            List.of("-cp", System.getProperty("java.class.path")));
    List<String> start = words("FERROVERBS_DEVICE=" + device, jvm, Side.class.getName(), work);
    return sides(start, size, threads);
  }

  /** A job on two executors of Spark 4, with the plugin on this device or else without it. */
  static Contestant spark(String device, String job, Path files) {
    List<String> plugin =
        words(
            List.of("--conf", "spark.plugins=io.ferroverbs.spark.FerroverbsPlugin"),
            List.of("--conf", "spark.ferroverbs.device=" + device),
            List.of("--conf", "spark.ferroverbs.strict=true"));
    return alone(
            "TMPDIR=" + files,
            List.of("tools/local-spark", 4, "--class", "io.ferroverbs.benchmarks.spark." + job),
            device.isEmpty() ? List.of() : plugin,
            TOOLS + "/spark-jobs.jar")
        .crowded(1);
  }

  private static List<String> ucxSettings(String device) {
    return words(
        device.equals("shm0") ? "UCX_TLS=sm" : List.of("UCX_TLS=tcp", "UCX_NET_DEVICES=lo"),
        List.of("UCX_LOG_LEVEL=error", "UCX_ERROR_SIGNALS="));
  }

  /** On UCX's counterpart of the device. */
  static Contestant jucx(String device, String work, int size) {
    return java(device, work, size).with(ucxSettings(device), "LD_LIBRARY_PATH=" + UCX + "/lib");
  }

  /** The system's {@code ucx_perftest} and conda-forge's, on UCX's counterpart of the device. */
  static List<Contestant> ucx(String device, String test, int size, int iterations) {
    String warmUp = String.valueOf(iterations / 10);
    return Stream.of("ucx_perftest", UCX + "/bin/ucx_perftest")
        .map(program -> words(ucxSettings(device), "stdbuf", "-oL", program, "-p", PORT))
        .map(
            start ->
                new Contestant(
                    start,
                    words(
                        start,
                        "127.0.0.1",
                        "-fv",
                        "-t",
                        test,
                        "-s",
                        size,
                        "-n",
                        iterations,
                        "-w",
                        warmUp),
                    0))
        .toList();
  }

  Contestant with(Object... variables) {
    return new Contestant(words(words(variables), server), words(words(variables), client), pairs);
  }

  /** With the sender's and the receiver's buffers so many bytes into a page. */
  Contestant atOffsets(int sender, int receiver) {
    return new Contestant(
        words("OFFSET=" + receiver, server), words("OFFSET=" + sender, client), pairs);
  }

  Contestant crowded(int copies) {
    return new Contestant(server, client, copies);
  }
}
