package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.eventually;
import static io.ferroverbs.tests.Fixtures.inBackground;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import io.ferroverbs.cli.Main;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.List;
import java.util.concurrent.Future;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One run of the command line, on a thread of this JVM. */
final class Cli {
  private static final Pattern LISTENING = Pattern.compile("listening.*:(\\d+)(\"})?\n");

  final StringWriter out = new StringWriter();
  final StringWriter err = new StringWriter();
  private final Future<Integer> status;

  /** The words are separated by spaces, and a tilde stands for a space within one. */
  Cli(String words) {
    String[] arguments = words.isEmpty() ? new String[0] : words.split(" ");
    for (int index = 0; index < arguments.length; index++) {
      arguments[index] = arguments[index].replace('~', ' ');
    }
    status =
        inBackground(
            () -> Main.run(new PrintWriter(out, true), new PrintWriter(err, true), arguments));
  }

  /** For either end, on a device and at its address. */
  Cli(Device device, String words) {
    this(words + " --device " + device + " -a " + device.ip().getHostAddress());
  }

  /** Waits until a server listens. */
  int port() throws Exception {
    eventually(() -> status.isDone() || LISTENING.matcher(out.toString()).find());
    Matcher line = LISTENING.matcher(out.toString());
    assertTrue(line.find(), err::toString);
    return Integer.parseInt(line.group(1));
  }

  int status() throws Exception {
    return status.get();
  }

  /** Returns all that it printed. */
  String finish(int expected) throws Exception {
    assertEquals(expected, status(), () -> out + "" + err);
    return out + "" + err;
  }

  /** Returns its results, once it has ended. */
  List<JsonObject> json(int expected) throws Exception {
    finish(expected);
    return out.toString().lines().map(it -> JsonParser.parseString(it).getAsJsonObject()).toList();
  }
}
