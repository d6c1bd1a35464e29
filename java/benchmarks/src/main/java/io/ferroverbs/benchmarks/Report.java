package io.ferroverbs.benchmarks;

import java.math.BigDecimal;
import java.math.MathContext;
import java.util.Locale;

/** Prints figures as they come, and holds each to its target. */
final class Report {
  private String unit = "";
  private int met;
  private int missed;

  static String number(double value) {
    return Double.isFinite(value)
        ? new BigDecimal(value, new MathContext(3)).toPlainString()
        : "none";
  }

  void heading(String work, String unit) {
    this.unit = unit;
    System.out.println("\n" + work);
  }

  Figure line(String name, Figure figure) {
    System.out.printf(
        "  %-42s %8s %-5s (%s to %s)%n",
        name, number(figure.median()), unit, number(figure.least()), number(figure.most()));
    return figure;
  }

  void atMost(Figure ours, double times, String name, double theirs) {
    judge(ours.median() <= times * theirs, ratio(ours, name, theirs), "at most " + number(times));
  }

  void atLeast(Figure ours, double times, String name, double theirs) {
    judge(ours.median() >= times * theirs, ratio(ours, name, theirs), "at least " + number(times));
  }

  void atMostAbove(Figure ours, int more, String name, double theirs) {
    String found = String.format(Locale.ROOT, "%s %+.1f %s", name, ours.median() - theirs, unit);
    judge(ours.median() <= theirs + more, found, "at most +" + more);
  }

  void under(Figure ours, int bound) {
    judge(ours.median() < bound, number(ours.median()) + " " + unit, "under " + bound);
  }

  private static String ratio(Figure ours, String name, double theirs) {
    return String.format(Locale.ROOT, "%.2f x %s", ours.median() / theirs, name);
  }

  private void judge(boolean isMet, String found, String target) {
    met += isMet ? 1 : 0;
    missed += isMet ? 0 : 1;
    System.out.printf("      %s; the target is %s: %s%n", found, target, isMet ? "met" : "MISSED");
  }

  /** Returns whether every target was met. */
  boolean finish() {
    System.out.printf("%n%d of %d targets met%n", met, met + missed);
    return missed == 0;
  }
}
