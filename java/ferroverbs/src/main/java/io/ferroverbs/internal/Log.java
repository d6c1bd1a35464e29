package io.ferroverbs.internal;

import java.lang.System.Logger;
import java.lang.System.Logger.Level;

/** The library's one logger, which also gets the native code's events. */
public final class Log {
  public static final Logger LOGGER = System.getLogger("io.ferroverbs");

  private Log() {}

  static void forwardNativeLines() {
    Daemons.start(
        "log",
        () -> {
          for (String[] line; (line = NativeRuntime.nextLogLine()) != null; ) {
            LOGGER.log(level(line[0]), line[1]);
          }
        });
  }

  private static Level level(String name) {
    return name.equals("WARN") ? Level.WARNING : Level.valueOf(name);
  }
}
