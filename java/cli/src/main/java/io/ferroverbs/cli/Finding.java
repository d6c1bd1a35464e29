package io.ferroverbs.cli;

import com.google.gson.annotations.SerializedName;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.util.Locale;

/** What one of the doctor's checks found. All but a good one have a remedy. */
record Finding(Level level, String check, String found, String remedy)
    implements Subcommand.Result {
  enum Level {
    @SerializedName("ok")
    OK,
    /** It limits what works, or may. */
    @SerializedName("warning")
    WARNING,
    /** Something that is there, or was asked for, does not work. */
    @SerializedName("problem")
    PROBLEM
  }

  static Finding ok(String check, String found) {
    return new Finding(Level.OK, check, found, null);
  }

  static Finding warning(String check, String found, String remedy) {
    return new Finding(Level.WARNING, check, found, remedy);
  }

  static Finding problem(String check, String found, String remedy) {
    return new Finding(Level.PROBLEM, check, found, remedy);
  }

  /** Uses the library's remedy where it has one. */
  static Finding problem(String check, Exception failure, String otherwise) {
    Throwable source = failure instanceof VerbsException ? failure : failure.getCause();
    return source instanceof VerbsException verbs && verbs.getRemedy() != null
        ? problem(
            check, failure.getMessage().replace(". " + verbs.getRemedy(), ""), verbs.getRemedy())
        : problem(check, failure.getMessage(), otherwise);
  }

  @Override
  public String text() {
    String line = "%-8s %-15s %s".formatted(level.name().toLowerCase(Locale.ROOT), check, found);
    return remedy == null ? line : line + "%n%24s -> %s".formatted("", remedy);
  }
}
