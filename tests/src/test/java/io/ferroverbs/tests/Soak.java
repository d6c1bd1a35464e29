package io.ferroverbs.tests;

import java.util.Random;

/** What a test needs to have a short form and a long one. */
final class Soak {
  static final boolean IS_ON = "1".equals(System.getenv("FERROVERBS_TEST_SOAK"));

  private Soak() {}

  /** The second under {@code ./run soak}, and otherwise the first. */
  static int count(int brief, int full) {
    return IS_ON ? full : brief;
  }

  /** One series of random choices, which {@code FERROVERBS_TEST_SEED} changes. */
  static Random dice(int series) {
    String seed = System.getenv().getOrDefault("FERROVERBS_TEST_SEED", "").strip();
    return new Random((seed.isEmpty() ? 0 : Long.parseLong(seed)) << 16 ^ series);
  }

  /** Prints a figure, in the long form. */
  static void report(Object figure) {
    if (IS_ON) {
      System.out.println(figure.toString().strip());
    }
  }
}
