package io.ferroverbs.examples;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Runs an example's processes on this host. Closing it ends those that are left. */
final class Jvms implements AutoCloseable {
  /** The first process, which listens at an address and starts the others. */
  interface First {
    void run(InetSocketAddress anyPort, Jvms others) throws IOException, InterruptedException;
  }

  /** A process that the first has started. They are numbered from 1. */
  interface Other {
    void run(InetSocketAddress first, int number) throws IOException;
  }

  /** A wait for any peer outlasts one that has died, so each such wait has this limit. */
  static final Duration PATIENCE = Duration.ofSeconds(90);

  private static final String JOIN = "--join";

  /** What the processes that it starts get beside this one's variables. */
  final Map<String, String> environment = new HashMap<>();

  private final Class<?> main;
  private final List<Process> started = new ArrayList<>();

  private Jvms(Class<?> main) {
    this.main = main;
  }

  /** Plays the part that the arguments name. Exits with 1 if that fails, and 2 if there is none. */
  static void play(Class<?> main, String[] arguments, First first, Other other)
      throws InterruptedException {
    try (Jvms others = new Jvms(main)) {
      if (arguments.length == 4 && arguments[0].equals(JOIN)) {
        other.run(
            new InetSocketAddress(arguments[1], Integer.parseInt(arguments[2])),
            Integer.parseInt(arguments[3]));
      } else if (arguments.length == 0 || arguments.length == 1 && !arguments[0].startsWith("-")) {
        String host = arguments.length == 0 ? "127.0.0.1" : arguments[0].strip();
        first.run(new InetSocketAddress(InetAddress.getByName(host), 0), others);
        others.await();
      } else {
        System.err.println("usage: example NAME [IP]    where IP is an address of this host");
        System.exit(2);
      }
    } catch (IOException | IllegalArgumentException failure) {
      System.err.println(main.getSimpleName() + ": " + failure.getMessage());
      System.exit(1);
    }
  }

  /** Returns how to start a main class in a JVM that has this one's options. */
  static ProcessBuilder like(Class<?> main, String... arguments) {
    List<String> command = new ArrayList<>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(ManagementFactory.getRuntimeMXBean().getInputArguments());
    command.addAll(List.of("-cp", System.getProperty("java.class.path"), main.getName()));
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT);
  }

  /** Returns what a wait has given, unless its time ran out. */
  static <T> T inTime(T given) throws IOException {
    require(given != null, "a peer has been silent for " + PATIENCE.toSeconds() + " s");
    return given;
  }

  static void require(boolean condition, String otherwise) throws IOException {
    if (!condition) {
      throw new IOException(otherwise);
    }
  }

  /** Starts the next process, and tells it where the first listens. */
  Process start(InetSocketAddress first) throws IOException {
    String host = first.getAddress().getHostAddress();
    String number = String.valueOf(started.size() + 1);
    ProcessBuilder command = like(main, JOIN, host, String.valueOf(first.getPort()), number);
    command.environment().putAll(environment);
    Process process = command.inheritIO().start();
    started.add(process);
    return process;
  }

  private void await() throws IOException, InterruptedException {
    for (Process process : started) {
      require(process.waitFor() == 0, "process " + process.pid() + " has failed");
    }
  }

  @Override
  public void close() {
    started.forEach(Process::destroy);
  }
}
