package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.examples.Executors;
import io.ferroverbs.spark.jobs.Jobs;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** A {@code spark-submit} to two executor processes, with host-local reads off. */
final class Submission {
  static final String JOBS = Path.of("java/spark/build/libs/jobs.jar").toAbsolutePath().toString();

  /** What the application has printed, and its driver's log. */
  record Outcome(int status, Map<String, String> values, String log) {
    Map<String, String> results() {
      assertEquals(0, status, log);
      Map<String, String> results = new TreeMap<>(values);
      results.keySet().removeIf(name -> !name.startsWith("result."));
      return results;
    }

    long number(String name) {
      assertEquals(0, status, log);
      assertTrue(values.containsKey(name), () -> "no " + name + " in " + values + "\n" + log);
      return Long.parseLong(values.get(name));
    }

    void assertAllWentThroughUs() {
      assertTrue(number("remoteBytes") > 100_000, values::toString);
      assertEquals(number("remoteBytes"), number("fetchedBytes"), values::toString);
      assertEquals(number("fetchedBytes"), number("servedBytes"));
      assertEquals(0, number("fallbackBytes") + number("failedFetches"), log);
      assertFalse(log.contains("FerroverbsPlugin"), log);
    }
  }

  private final List<String> command = new ArrayList<>();
  final Map<String, String> environment = new HashMap<>();

  Submission(int spark) {
    command.addAll(List.of("tools/local-spark", "" + spark));
  }

  Submission option(String name, String value) {
    command.addAll(List.of(name, value));
    return this;
  }

  /** The names lack Spark's prefix. */
  Submission set(String... settings) {
    for (String setting : settings) {
      option("--conf", "spark." + setting);
    }
    return this;
  }

  Submission withPlugin() {
    return set("plugins=" + Executors.PLUGIN);
  }

  Outcome run(String... jobs) throws Exception {
    List<String> application = new ArrayList<>(List.of("--class", Jobs.class.getName(), JOBS));
    application.addAll(List.of(jobs));
    return submit(application);
  }

  Outcome submit(List<String> application) throws Exception {
    Path output = Files.createTempFile("job", ".out");
    Path log = Files.createTempFile("job", ".log");
    ProcessBuilder builder = new ProcessBuilder(new ArrayList<>(command));
    builder.command().addAll(application);
    builder.environment().putAll(environment);
    Process process = builder.redirectOutput(output.toFile()).redirectError(log.toFile()).start();
    try {
      int status = process.waitFor();
      Map<String, String> values = new TreeMap<>();
      for (String line : Files.readAllLines(output)) {
        String[] parts = line.split("=", 2);
        values.put(parts[0], parts[parts.length - 1]);
      }
      return new Outcome(status, values, Files.readString(log));
    } finally {
      end(process);
    }
  }

  static void end(Process process) {
    List<ProcessHandle> descendants = process.descendants().toList();
    process.destroyForcibly();
    descendants.forEach(ProcessHandle::destroyForcibly);
  }
}
