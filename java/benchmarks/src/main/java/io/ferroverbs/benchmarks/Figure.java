package io.ferroverbs.benchmarks;

import java.util.Comparator;
import java.util.function.DoubleUnaryOperator;
import java.util.stream.Stream;

/** The median of some samples, and their range. With no sample, each is not a number. */
record Figure(double median, double least, double most) {
  static final Comparator<Figure> BY_MEDIAN = Comparator.comparingDouble(Figure::median);

  static Figure of(Stream<Double> samples) {
    double[] sorted = samples.mapToDouble(Double::doubleValue).sorted().toArray();
    int count = sorted.length;
    return count == 0
        ? new Figure(Double.NaN, Double.NaN, Double.NaN)
        : new Figure(
            (sorted[count / 2] + sorted[(count - 1) / 2]) / 2, sorted[0], sorted[count - 1]);
  }

  Figure map(DoubleUnaryOperator change) {
    return of(Stream.of(median, least, most).map(change::applyAsDouble));
  }

  /** From the time for so many bytes. */
  Figure gigabytesPerSecond(int bytes) {
    return map(nanos -> bytes / nanos);
  }

  /** From the time for so many messages. */
  Figure millionsPerSecond(int messages) {
    return map(nanos -> messages * 1e3 / nanos);
  }
}
