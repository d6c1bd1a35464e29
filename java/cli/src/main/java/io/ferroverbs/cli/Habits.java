package io.ferroverbs.cli;

import static java.util.Map.entry;

import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;

/** Says what to type in place of a flag of ping, iperf or perftest that we cannot take. */
final class Habits {
  /** A count or a size, and so no host. */
  static final Pattern AMOUNT = Pattern.compile("(?i)\\d+ *([kmg]i?)?b?");

  private static final String ONE_CONNECTION =
      "perf uses one connection. For more, start several pairs, each with its own -p";
  private static final String BY_ADDRESS =
      "the address chooses the port and the GID. Give one that `devices` lists for the server";
  private static final String BY_TIME = "perf measures for a time. Type -t 10s";
  private static final String BY_LIST = "list them, as in -S 8,4k,64k,1m";

  /** A flag and its amount in one word, as in {@code -c3}. */
  private static final Pattern JOINED = Pattern.compile("(?<=^-[a-zA-Z])(?=\\d)");

  /**
   * By the command and the flag. With a number behind it (N), or no value (END), a flag of rping's
   * meant another's.
   */
  private static final Map<String, String> ADVICE =
      Map.ofEntries(
          entry("ping -c N", "-c means client, as in rping. For a count, type -C %s"),
          entry("ping -s N", "-s means server, as in rping. For a size, type -S %s"),
          entry("perf -s N", "-s means server, as in rping. For a size, type -S %s"),
          entry("perf -P N", "-P keeps a server going, as in rping, and " + ONE_CONNECTION),
          entry("perf -I N", "-I is the client's address. Whatever fits is sent inline"),
          entry("perf -q", ONE_CONNECTION),
          entry("perf -n", BY_TIME),
          entry("perf --iters", BY_TIME),
          entry("perf -x", BY_ADDRESS),
          entry("perf -i", "progress comes every 2 s, and " + BY_ADDRESS),
          entry("perf -R", "perf always uses rdma_cm. For data towards the client, type -o read"),
          entry("perf -b", "perf measures one direction at full speed. For both, run two pairs"),
          entry("perf -u", "perf measures reliable connections only. Leave -u out"),
          entry("perf -m N", "-m chooses the metrics, and the path its MTU. Leave -m out"),
          entry("perf -a END", "-a takes an address, as in rping. For several sizes, " + BY_LIST),
          entry("perf --all", "for several sizes, " + BY_LIST));

  private Habits() {}

  /** Returns the advice for the first of the arguments that has any. */
  static Optional<String> advise(String command, List<String> typed) {
    List<String> arguments = typed.stream().flatMap(JOINED::splitAsStream).toList();
    for (int index = 0; index < arguments.size(); index++) {
      String flag = command + " " + arguments.get(index);
      String next = index + 1 < arguments.size() ? arguments.get(index + 1).strip() : "";
      String value = next.isEmpty() || next.startsWith("-") ? " END" : "";
      String advice =
          ADVICE.getOrDefault(
              flag + (AMOUNT.matcher(next).matches() ? " N" : value), ADVICE.get(flag));
      if (advice != null) {
        return Optional.of(advice.formatted(next));
      }
    }
    return Optional.empty();
  }
}
