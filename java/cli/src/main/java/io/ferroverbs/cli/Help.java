package io.ferroverbs.cli;

import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** Picocli's own help command has a {@code -h}, which clashes with the one that all inherit. */
@Command(name = "help", description = "Shows a command's flags, or lists the commands.")
final class Help implements Runnable {
  @Spec private CommandSpec spec;

  @Parameters(arity = "0..1", paramLabel = "COMMAND")
  private String name;

  @Override
  public void run() {
    CommandLine all = spec.commandLine().getParent();
    CommandLine asked = name == null ? all : all.getSubcommands().get(name.strip());
    if (asked == null) {
      throw new ParameterException(all, "there is no command '" + name + "'");
    }
    asked.usage(all.getOut());
  }
}
