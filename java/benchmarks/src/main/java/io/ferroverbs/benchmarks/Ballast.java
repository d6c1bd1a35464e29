package io.ferroverbs.benchmarks;

import java.io.IOException;
import java.util.ArrayList;
import java.util.List;

/**
 * Keeps both cores from going idle, and gives way to any other work. A host tends to move a virtual
 * core as it wakes, and to leave a busy one where it is.
 */
final class Ballast implements AutoCloseable {
  private final List<Process> spinners = new ArrayList<>();

  Ballast() throws IOException {
    for (String core : Sampler.CORES) {
      spinners.add(
          new ProcessBuilder("taskset", "-c", core, "chrt", "--idle", "0", "sh", "-c", "while :; do :; done")
              .start());
    }
  }

  @Override
  public void close() {
    spinners.forEach(Process::destroyForcibly);
  }
}
