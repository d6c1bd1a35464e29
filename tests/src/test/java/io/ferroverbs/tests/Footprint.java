package io.ferroverbs.tests;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** What this process holds of the system. */
record Footprint(long residentKib, int descriptors, int threads, int mappings) {
  static Footprint now() throws IOException {
    String resident =
        Files.readString(Path.of("/proc/self/status")).replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1");
    return new Footprint(
        Long.parseLong(resident),
        new File("/proc/self/fd").list().length,
        new File("/proc/self/task").list().length,
        Files.readAllLines(Path.of("/proc/self/maps")).size());
  }
}
