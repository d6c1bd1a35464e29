package io.ferroverbs.benchmarks;

import java.io.IOException;
import java.io.Writer;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.stream.Collectors;

/** Latency and bandwidth by size, drawn by gnuplot. */
final class Plot {
  private static final String SETUP =
      """
      set terminal svg size 1000,420 font 'sans,12' background 'white'
      set multiplot layout 1,2
      set logscale xy
      set grid
      set xtics ('8 B' 8, '512 B' 512, '32 KiB' 2**15, '2 MiB' 2**21, '16 MiB' 2**24)
      set xrange [4:2**25]
      set style data linespoints
      """;

  private final Map<String, String> latencies = new LinkedHashMap<>();
  private final Map<String, String> bandwidths = new LinkedHashMap<>();

  void latency(String line, int size, double microseconds) {
    latencies.merge(line, size + " " + microseconds + "\n", String::concat);
  }

  void bandwidth(String line, int size, double gigabytesPerSecond) {
    bandwidths.merge(line, size + " " + gigabytesPerSecond + "\n", String::concat);
  }

  Path draw() throws IOException, InterruptedException {
    Path file = Path.of("build", "sizes.svg");
    Process gnuplot =
        new ProcessBuilder("gnuplot")
            .redirectOutput(file.toFile())
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    try (Writer script = gnuplot.outputWriter()) {
      script.write(SETUP);
      script.write(panel("Send from Java, one way (microseconds)", "top left", latencies));
      script.write(panel("Bandwidth from Java (GB/s)", "bottom right", bandwidths));
    }
    if (gnuplot.waitFor() != 0) {
      throw new IOException("gnuplot has failed");
    }
    return file;
  }

  private static String panel(String title, String corner, Map<String, String> lines) {
    String sources =
        lines.keySet().stream()
            .map(name -> "'-' linewidth 2 title '" + name + "'")
            .collect(Collectors.joining(", "));
    String points = String.join("e\n", lines.values()) + "e\n";
    return "set title '%s'\nset key %s\nplot %s\n%s".formatted(title, corner, sources, points);
  }
}
