package io.ferroverbs.cli;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** Checks what an adapter needs of the system, from the files below {@code root}. */
record Host(Path root) {
  private static final long AMPLE_LOCKED_BYTES = 1L << 30;

  /**
   * On a ConnectX a default worker pins about half of this with one peer, and a quarter for each
   * further one.
   */
  private static final long LEAST_LOCKED_BYTES = 2L << 20;

  private static final int CAP_IPC_LOCK = 14;

  /**
   * The native library must be loaded, since it is what opens rdma-core's.
   *
   * @param listed the devices that the library sees
   */
  List<Finding> examine(List<String> listed) throws IOException {
    List<String> adapters = list("sys/class/infiniband");
    // With no adapter to use them on, none of these is a fault.
    Finding.Level ifLacking = adapters.isEmpty() ? Finding.Level.WARNING : Finding.Level.PROBLEM;
    Finding verbs = library("libibverbs", "libibverbs1", ifLacking);
    List<Finding> findings =
        new ArrayList<>(List.of(verbs, library("librdmacm", "librdmacm1", ifLacking)));
    if (adapters.isEmpty()) {
      findings.add(
          Finding.warning(
              "adapters",
              "the kernel shows none, so only shm0 and tcp0 work",
              "Between hosts, name tcp0: FERROVERBS_DEVICE=tcp0. If there is an adapter, load its"
                  + " driver, such as `modprobe mlx5_ib`, and check `rdma link`"));
    } else {
      for (String adapter : adapters) {
        Finding file = verbsFile(adapter);
        findings.add(file);
        if (file.level() == Finding.Level.OK
            && verbs.level() == Finding.Level.OK
            && !listed.contains(adapter)) {
          findings.add(
              Finding.problem(
                  "provider",
                  "libibverbs has no provider for " + adapter,
                  "Install ibverbs-providers, or the vendor's own"));
        }
      }
      findings.add(deviceFile("rdma_cm", "the connection manager", "rdma_ucm"));
    }
    findings.add(lockedMemory(!adapters.isEmpty()));
    return findings;
  }

  private Finding library(String name, String debianPackage, Finding.Level ifLacking)
      throws IOException {
    String path = find("proc/self/maps", " (/.*/" + name + "\\.so.*)");
    return path != null
        ? Finding.ok("library", path)
        : new Finding(
            ifLacking,
            "library",
            name + ".so.1, which adapters need, does not load",
            "Install rdma-core: "
                + debianPackage
                + " on Debian and Ubuntu, "
                + name
                + " elsewhere");
  }

  private Finding verbsFile(String adapter) throws IOException {
    for (String entry : list("sys/class/infiniband_verbs")) {
      Path owner = root.resolve("sys/class/infiniband_verbs").resolve(entry).resolve("ibdev");
      if (Files.exists(owner) && Files.readString(owner).strip().equals(adapter)) {
        return deviceFile(entry, adapter, "ib_uverbs");
      }
    }
    return Finding.problem(
        "device file",
        "the kernel offers " + adapter + " to no program",
        "Run `modprobe ib_uverbs`");
  }

  private Finding deviceFile(String name, String owner, String module) {
    Path file = root.resolve("dev/infiniband").resolve(name);
    String subject = "/dev/infiniband/" + name + ", for " + owner + ", ";
    if (!Files.exists(file)) {
      return Finding.problem(
          "device file",
          subject + "is missing",
          "Run `modprobe " + module + "`. A container needs `--device /dev/infiniband`");
    }
    if (!Files.isReadable(file) || !Files.isWritable(file)) {
      return Finding.problem(
          "device file",
          subject + "is closed to the user " + System.getProperty("user.name"),
          "Join the file's group, or install rdma-core's udev rules, which open it to all");
    }
    return Finding.ok("device file", subject + "is readable and writable");
  }

  private Finding lockedMemory(boolean matters) throws IOException {
    String check = "locked memory";
    String limit = find("proc/self/limits", "Max locked memory +(\\S+)");
    long capabilities = Long.parseUnsignedLong(find("proc/self/status", "CapEff:\\s+(\\S+)"), 16);
    if (limit.equals("unlimited")) {
      return Finding.ok(check, "unlimited");
    }
    String found = "limited to " + Quantities.bytes(Long.parseLong(limit));
    if (!matters) {
      return Finding.ok(check, found + ", which the embedded devices do not use");
    }
    if ((capabilities >> CAP_IPC_LOCK & 1) != 0) {
      return Finding.ok(check, found + ", which CAP_IPC_LOCK lifts for this user");
    }
    String remedy =
        "Raise it with `ulimit -l unlimited`, `memlock` in /etc/security/limits.conf,"
            + " systemd's LimitMEMLOCK or Docker's `--ulimit memlock=-1`";
    if (Long.parseLong(limit) < LEAST_LOCKED_BYTES) {
      return Finding.problem(check, found + ", which is too little for the default sizes", remedy);
    }
    return Long.parseLong(limit) >= AMPLE_LOCKED_BYTES
        ? Finding.ok(check, found)
        : Finding.warning(
            check, found + " for all regions, and about 0.5 MiB for each connection", remedy);
  }

  /** Returns the pattern's group at its first match in the file, or null. */
  private String find(String file, String pattern) throws IOException {
    String text = new String(Files.readAllBytes(root.resolve(file)), StandardCharsets.UTF_8);
    Matcher match = Pattern.compile(pattern).matcher(text);
    return match.find() ? match.group(1) : null;
  }

  private List<String> list(String folder) throws IOException {
    if (!Files.isDirectory(root.resolve(folder))) {
      return List.of();
    }
    try (Stream<Path> entries = Files.list(root.resolve(folder))) {
      return entries.map(entry -> entry.getFileName().toString()).sorted().toList();
    }
  }
}
