package io.ferroverbs.cli;

import java.math.BigDecimal;
import java.time.Duration;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Numbers with units, as people type and read them. */
final class Quantities {
  private static final Pattern QUANTITY = Pattern.compile("(\\d*\\.?\\d+)\\s*([a-z]*)");
  private static final Map<String, Integer> BYTES =
      Map.of("", 1, "k", 1 << 10, "m", 1 << 20, "g", 1 << 30);
  private static final Map<String, Integer> MILLISECONDS =
      Map.of("ms", 1, "", 1000, "s", 1000, "sec", 1000, "m", 60_000, "min", 60_000, "h", 3_600_000);

  private Quantities() {}

  /** As in the library's settings, {@code 4k}, {@code 4KB} and {@code 4 KiB} are all 4,096. */
  static final class Size implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      String plain = text.strip().replaceFirst("(?i)(?<=[kmg])ib?$|b$", "");
      return scale(text, plain, BYTES, "a size up to 1 GiB, such as 100, 4k or 1MiB");
    }
  }

  /** A whole number, with spaces around it or not. */
  static final class Count implements ITypeConverter<Integer> {
    @Override
    public Integer convert(String text) {
      return scale(text, text, Map.of("", 1), "a whole number such as 10, below 2 billion");
    }
  }

  /** A time that may be zero. */
  static final class Pause implements ITypeConverter<Duration> {
    @Override
    public Duration convert(String text) {
      return Duration.ofMillis(scale(text, text, MILLISECONDS, "a time such as 0, 200ms or 5s"));
    }
  }

  static Duration duration(String text) {
    String expected = "a time from 1ms to 500h, such as 500ms, 5s or 2min";
    int milliseconds = scale(text, text, MILLISECONDS, expected);
    if (milliseconds == 0) {
      throw mistake(text, expected);
    }
    return Duration.ofMillis(milliseconds);
  }

  private static int scale(String typed, String text, Map<String, Integer> units, String expected) {
    Matcher parts = QUANTITY.matcher(text.strip().toLowerCase(Locale.ROOT));
    if (!parts.matches() || !units.containsKey(parts.group(2))) {
      throw mistake(typed, expected);
    }
    try {
      BigDecimal unit = BigDecimal.valueOf(units.get(parts.group(2)));
      return new BigDecimal(parts.group(1)).multiply(unit).intValueExact();
    } catch (ArithmeticException fractionOrTooLarge) {
      throw mistake(typed, expected);
    }
  }

  static TypeConversionException mistake(String typed, String expected) {
    return new TypeConversionException("'" + typed + "' is not " + expected);
  }

  /** Uses the largest unit that divides the size. */
  static String bytes(long size) {
    int steps = size == 0 ? 0 : Math.min(Long.numberOfTrailingZeros(size) / 10, 4);
    return (size >>> 10 * steps) + " " + new String[] {"B", "KiB", "MiB", "GiB", "TiB"}[steps];
  }
}
