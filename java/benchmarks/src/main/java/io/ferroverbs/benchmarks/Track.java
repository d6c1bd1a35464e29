package io.ferroverbs.benchmarks;

import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/**
 * Samples contestants in turn, round after round.
 *
 * <p>A virtual machine's cores share a cache at one moment and not at the next, which changes every
 * figure between two processes severalfold. So a cache line's hand-over is timed before and after
 * each sample, and the sample counts only if both are near the usual best.
 */
final class Track {
  private static final Contestant HAND_OVER = Contestant.rustAlone("hand-over", 8).crowded(1);
  private static final double NEAR = 1.6;
  private static final int FIRST_LOOKS = 30;
  private static final int REST_MILLIS = 100;
  private static final int MOST_LOOKS = 300;
  private static final int ATTEMPTS_FOR_EACH = 6;

  private record Sample(double handOver, Map<String, Double> figures) {}

  private final int rounds;
  private final Map<Contestant, List<Sample>> samples = new LinkedHashMap<>();
  private final List<Double> handOvers = new ArrayList<>();
  private double best = Double.MAX_VALUE;

  Track(int rounds) {
    this.rounds = rounds;
  }

  /** Takes contestants and lists of them, and forgets those of the race before. */
  void race(Object... entries) throws IOException, InterruptedException {
    samples.clear();
    Stream.of(entries)
        .flatMap(entry -> entry instanceof List<?> list ? list.stream() : Stream.of(entry))
        .forEach(contestant -> samples.put((Contestant) contestant, new ArrayList<>()));
    for (int round = 0; round < rounds * ATTEMPTS_FOR_EACH; round++) {
      for (Contestant contestant : samples.keySet()) {
        if (counting(contestant).size() < rounds) {
          samples.get(contestant).add(sample(contestant));
        }
      }
    }
  }

  private Sample sample(Contestant contestant) throws IOException, InterruptedException {
    try (Ballast ballast = new Ballast()) {
      if (contestant.server().isEmpty()) {
        return new Sample(0, Sampler.take(contestant, ballast));
      }
      double before = awaitNear(ballast);
      Map<String, Double> figures = Sampler.take(contestant, ballast);
      return new Sample(Math.max(before, look()), figures);
    }
  }

  /** Lets the cores rest, which gives them new places, until they are near or time is up. */
  private double awaitNear(Ballast ballast) throws IOException, InterruptedException {
    for (int looks = 1; ; looks++) {
      ballast.start();
      double handOver = look();
      if (looks == MOST_LOOKS || handOvers.size() >= FIRST_LOOKS && isNear(handOver)) {
        return handOver;
      }
      ballast.close();
      Thread.sleep(REST_MILLIS);
    }
  }

  private double look() throws IOException, InterruptedException {
    double nanos = Sampler.take(HAND_OVER, new Ballast()).get("ns");
    handOvers.add(nanos);
    // The rare moments when the two are threads of one core must not rule out all others.
    best = handOvers.stream().sorted().skip(handOvers.size() / 8).findFirst().orElseThrow();
    return nanos;
  }

  private boolean isNear(double handOver) {
    return handOver <= NEAR * best;
  }

  private List<Sample> counting(Contestant contestant) {
    return samples.get(contestant).stream().filter(sample -> isNear(sample.handOver)).toList();
  }

  /** The time for one operation. */
  Figure of(Contestant contestant) {
    return of(contestant, "ns");
  }

  Figure of(Contestant contestant, String name) {
    return Figure.of(counting(contestant).stream().map(sample -> sample.figures.get(name)));
  }

  Figure fastestOf(List<Contestant> contestants) {
    return contestants.stream().map(this::of).min(Figure.BY_MEDIAN).orElseThrow();
  }

  Figure handOver(boolean near) {
    return Figure.of(handOvers.stream().filter(nanos -> isNear(nanos) == near));
  }
}
