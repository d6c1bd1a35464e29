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

  /** Does nothing if it is running. */
  void start() throws IOException {
    for (int core = spinners.size(); core < Sampler.CORES.size(); core++) {
      String[] command = {
        "taskset",
        "-c",
        Sampler.CORES.get(core),
        "chrt",
        "--idle",
        "0",
        "sh",
        "-c",
        "while :; do :; done"
      };
      spinners.add(new ProcessBuilder(command).start());
    }
  }

  /** A poller that yields would lose time to it, so it must not run during a measurement. */
  @Override
  public void close() {
    spinners.forEach(Process::destroyForcibly);
    spinners.clear();
  }
}
