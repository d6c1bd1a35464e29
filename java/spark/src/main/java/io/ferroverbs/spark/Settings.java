package io.ferroverbs.spark;

import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.function.Function;
import org.apache.spark.SparkConf;
import org.apache.spark.network.util.JavaUtils;
import scala.Tuple2;

/**
 * The {@code spark.ferroverbs} settings, checked.
 *
 * @param device empty if the address chooses
 * @param networkInterface empty for the address of the executor's host name
 * @param memory the bytes that are registered for serving blocks, at most
 * @param isStrict whether a block that we cannot fetch is an error
 */
record Settings(
    String device,
    String networkInterface,
    int port,
    long memory,
    Duration connectTimeout,
    boolean isStrict) {
  static final String PREFIX = "spark.ferroverbs.";

  private static final List<String> NAMES =
      List.of("device", "interface", "port", "memory", "connectTimeout", "strict");

  static Settings of(SparkConf conf) {
    for (Tuple2<String, String> setting : conf.getAll()) {
      String key = setting._1();
      if (key.toLowerCase(Locale.ROOT).startsWith(PREFIX)
          && NAMES.stream().noneMatch(name -> key.equals(PREFIX + name))) {
        throw new IllegalArgumentException(
            key + " is not a setting. After " + PREFIX + " comes one of " + NAMES);
      }
    }
    return new Settings(
        text(conf, "device"),
        text(conf, "interface"),
        read(conf, "port", "0", "a port from 0 to 65535", Settings::port),
        read(conf, "memory", "32m", "a size from 1m to 1g, such as 32m", Settings::memory),
        read(conf, "connectTimeout", "20s", "a time above zero, such as 20s", Settings::time),
        read(conf, "strict", "false", "true or false", Settings::truth));
  }

  private static String text(SparkConf conf, String name) {
    return conf.get(PREFIX + name, "").strip();
  }

  private static <T> T read(
      SparkConf conf, String name, String standard, String expected, Function<String, T> parse) {
    String text = text(conf, name);
    try {
      return parse.apply(text.isEmpty() ? standard : text.toLowerCase(Locale.ROOT));
    } catch (IllegalArgumentException wrong) {
      throw new IllegalArgumentException(
          PREFIX + name + " is \"" + text + "\", and must be " + expected);
    }
  }

  private static int port(String text) {
    return (int) within(Long.parseLong(text), 0, 65535);
  }

  private static long memory(String text) {
    String sparks = text.replaceFirst("\\s*([kmg])(i?b)?$", "$1");
    return within(JavaUtils.byteStringAsBytes(sparks), Wire.CHUNK, 1 << 30);
  }

  /** A bare number is seconds, as in Spark's own timeouts. */
  private static Duration time(String text) {
    String sparks = text.matches("\\d+") ? text + "s" : text.replaceFirst("\\s+(?=[a-z])", "");
    return Duration.ofMillis(within(JavaUtils.timeStringAsMs(sparks), 1, Integer.MAX_VALUE));
  }

  private static boolean truth(String text) {
    return within(List.of("false", "true").indexOf(text), 0, 1) == 1;
  }

  private static long within(long value, long least, long most) {
    if (value < least || value > most) {
      throw new IllegalArgumentException();
    }
    return value;
  }
}
