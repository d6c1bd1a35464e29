package io.ferroverbs.cli;

import io.ferroverbs.Ferroverbs;
import java.io.PrintWriter;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.stream.Stream;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.ScopeType;

/** The command line. */
@Command(
    name = "ferroverbs",
    description = "Shows, checks and measures RDMA on this host.",
    subcommands = {Devices.class, Doctor.class, Ping.class, Perf.class, SelfTest.class, Help.class},
    exitCodeListHeading = "Exit status:%n",
    exitCodeList = {
      "0:success",
      "1:it failed, or doctor or selftest found a problem",
      "2:wrong arguments"
    })
public final class Main {
  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = ScopeType.INHERIT,
      description = "Show this help.")
  private boolean help;

  @Option(names = "--version", versionHelp = true, description = "Show the version.")
  private boolean version;

  @Option(
      names = {"-J", "--json"},
      scope = ScopeType.INHERIT,
      description = "Print each result as one line of JSON.")
  boolean json;

  @Option(
      names = {"-d", "--device", "--ib-dev"},
      paramLabel = "NAME",
      scope = ScopeType.INHERIT,
      description = "Use only this device, such as mlx5_0 or tcp0.")
  String device = "";

  private Main() {}

  /** Runs one command, and exits with its status. */
  public static void main(String[] arguments) {
    System.exit(
        run(new PrintWriter(System.out, true), new PrintWriter(System.err, true), arguments));
  }

  /** Runs one command, and returns its exit status. */
  public static int run(PrintWriter out, PrintWriter err, String... arguments) {
    CommandLine line =
        new CommandLine(new Main())
            .setOut(out)
            .setErr(err)
            .setExpandAtFiles(false)
            .setSubcommandsCaseInsensitive(true)
            .registerConverter(Trial.Operation.class, choiceOf(Trial.Operation.values(), Map.of()))
            .registerConverter(
                Trial.Metric.class,
                choiceOf(Trial.Metric.values(), Map.of("lat", "latency", "bw", "bandwidth")))
            .registerConverter(Address.class, Address::parse)
            .registerConverter(Duration.class, Quantities::duration)
            .setParameterExceptionHandler(Main::explain);
    line.getCommandSpec().version("ferroverbs " + Ferroverbs.getVersion());
    return line.execute(arguments);
  }

  private static <T> CommandLine.ITypeConverter<T> choiceOf(
      T[] choices, Map<String, String> shortForms) {
    return text -> {
      String name = text.strip().toLowerCase(Locale.ROOT);
      return Stream.of(choices)
          .filter(choice -> choice.toString().equals(shortForms.getOrDefault(name, name)))
          .findFirst()
          .orElseThrow(() -> Quantities.mistake(text, "one of " + List.of(choices)));
    };
  }

  /** The whole help would push the cause off the screen. */
  private static int explain(CommandLine.ParameterException mistake, String[] arguments) {
    CommandLine line = mistake.getCommandLine();
    String name = line.getCommandSpec().qualifiedName();
    String cause =
        Habits.advise(line.getCommandName(), List.of(arguments)).orElse(mistake.getMessage());
    line.getErr().println(name + ": " + cause);
    if (line.getSubcommands().isEmpty()) {
      line.getErr().println("See " + name + " --help");
    } else {
      line.usage(line.getErr());
    }
    return CommandLine.ExitCode.USAGE;
  }
}
