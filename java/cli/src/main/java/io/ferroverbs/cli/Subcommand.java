package io.ferroverbs.cli;

import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.UncheckedIOException;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.Callable;
import picocli.CommandLine.ExitCode;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.ParentCommand;
import picocli.CommandLine.Spec;

/** What the commands share. Results go to standard output, and all else to standard error. */
abstract class Subcommand implements Callable<Integer> {
  private static final Gson GSON = new GsonBuilder().disableHtmlEscaping().create();

  @ParentCommand private Main main;
  @Spec private CommandSpec spec;

  /** A record whose components are its JSON form. */
  interface Result {
    String text();

    static String format(String pattern, Object... values) {
      return String.format(Locale.ROOT, pattern, values);
    }
  }

  private record Failure(String error) {}

  /** Tells whether all went well. */
  abstract boolean run() throws IOException, InterruptedException;

  @Override
  public final Integer call() throws InterruptedException {
    try {
      return run() ? ExitCode.OK : ExitCode.SOFTWARE;
    } catch (IOException | UncheckedIOException | IllegalArgumentException failure) {
      report(failure);
      return ExitCode.SOFTWARE;
    }
  }

  final String commandName() {
    return spec.qualifiedName();
  }

  final boolean isDeviceNamed() {
    return !main.device.isBlank();
  }

  /** Returns the device that the option names, or null to have one chosen. */
  final VerbsContext namedDevice() throws IOException {
    return isDeviceNamed() ? VerbsContext.open(main.device) : null;
  }

  /** Returns the device that the option names, or else all. */
  final List<String> deviceNames() throws IOException {
    VerbsContext named = namedDevice();
    return named == null ? VerbsContext.getDeviceNames() : List.of(named.getDeviceName());
  }

  final void print(Result result) {
    PrintWriter out = spec.commandLine().getOut();
    out.println(main.json ? GSON.toJson(result) : result.text());
    // The JVM ignores SIGPIPE, so nothing else would end an endless ping into `head`.
    if (out.checkError()) {
      throw new UncheckedIOException("the output cannot be written", new IOException());
    }
  }

  final void remark(String text) {
    spec.commandLine().getErr().println(text);
  }

  final void report(Exception failure) {
    remark(commandName() + ": " + failure.getMessage());
    if (main.json) {
      spec.commandLine().getOut().println(GSON.toJson(new Failure(failure.getMessage())));
    }
  }

  final void requireUsage(boolean condition, String otherwise) {
    if (!condition) {
      throw new ParameterException(spec.commandLine(), otherwise);
    }
  }
}
