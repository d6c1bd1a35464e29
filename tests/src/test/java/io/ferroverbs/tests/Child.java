package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.eventually;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assertions.fail;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;

/** A process that a test started, which ends with the test at the latest. */
final class Child implements AutoCloseable {
  private final Process process;
  private final Path output = Files.createTempFile("child", ".log");

  Child(Map<String, String> environment, List<String> command) throws IOException {
    ProcessBuilder builder =
        new ProcessBuilder(command).redirectErrorStream(true).redirectOutput(output.toFile());
    builder.environment().putAll(environment);
    process = builder.start();
  }

  static Child of(Object... command) throws IOException {
    return new Child(Map.of(), Stream.of(command).map(String::valueOf).toList());
  }

  /** The command for a JVM on this one's class path. Its options precede the main class. */
  static List<String> java(Object... arguments) {
    String java = Path.of(System.getProperty("java.home"), "bin", "java").toString();
    Stream<String> start =
        Stream.of(
            java,
            "-Xcheck:jni",
            "-XX:TieredStopAtLevel=1",
            "--enable-native-access=ALL-UNNAMED",
            "-cp",
            System.getProperty("java.class.path"));
    return Stream.concat(
            start,
            Stream.of(arguments)
                .map(it -> it instanceof Class<?> main ? main.getName() : it.toString()))
        .toList();
  }

  static Child jvm(Object... arguments) throws IOException {
    return new Child(Map.of(), java(arguments));
  }

  /** Waits for a whole line with this start, and returns the rest of it. */
  String awaitLine(String start) throws Exception {
    eventually(
        () ->
            !process.isAlive()
                || Files.readString(output).matches("(?sm).*^" + start + "[^\n]*\n.*"));
    String printed = Files.readString(output);
    return printed
        .lines()
        .filter(line -> line.startsWith(start))
        .findFirst()
        .orElseGet(() -> fail(printed))
        .substring(start.length());
  }

  /** Returns once it is stopped. */
  void stop() throws Exception {
    signal("STOP");
    Path status = Path.of("/proc/" + process.pid() + "/status");
    eventually(() -> Files.readString(status).contains("(stopped)"));
  }

  void resume() throws Exception {
    signal("CONT");
  }

  void signal(String name) throws Exception {
    assertEquals(
        0, new ProcessBuilder("sh", "-c", "kill -" + name + " " + process.pid()).start().waitFor());
  }

  /** Returns all that it printed. */
  String finish(int status) throws Exception {
    boolean ended = process.waitFor(Soak.count(100, 600), TimeUnit.SECONDS);
    String printed = Files.readString(output);
    assertTrue(ended, "it still runs: " + printed);
    assertEquals(status, process.exitValue(), printed);
    assertFalse(printed.contains("in native method"), printed);
    return printed;
  }

  @Override
  public void close() throws IOException {
    process.destroyForcibly();
    Files.delete(output);
  }
}
