package io.ferroverbs.benchmarks;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** {@code shm0} beside its peers. */
record SharedMemory(Track track, Report report) {
  private static final String DEVICE = "shm0";
  private static final int MIB = 1 << 20;

  /**
   * The sender's and the receiver's. Some processors copy slowly just past a page's start, or end.
   */
  private static final int[][] OFFSETS = {{0, 0}, {16, 16}, {4080, 4080}, {4095, 1}, {1, 2072}};

  private static Contestant java(String work, int size) {
    return Contestant.java(DEVICE, work, size);
  }

  private static Contestant rust(String work) {
    return Contestant.rust(DEVICE, work, 8);
  }

  void latency() throws Exception {
    List<Contestant> ucx = Contestant.ucx(DEVICE, "tag_lat", 8, 2_000_000);
    Contestant jucx = Contestant.jucx(DEVICE, "jucx-latency", 8);
    Contestant rust = rust("send-latency");
    Contestant signalled = rust("signalled-latency");
    Contestant java = java("send-latency", 8);
    track.race(ucx, rust, signalled, java, jucx);

    report.heading("shm0: 8 B send, one way", "ns");
    double theirs = report.line("UCX", track.fastestOf(ucx)).median();
    double theirsInJava = report.line("JUCX", track.of(jucx)).median();
    report.atMost(report.line("Rust", track.of(rust)), 1.2, "UCX", theirs);
    report.atMost(report.line("Rust, signalled", track.of(signalled)), 1.6, "UCX", theirs);
    report.atMostAbove(report.line("Java", track.of(java)), 50, "Rust", track.of(rust).median());
    report.atMost(track.of(java), 1, "JUCX", theirsInJava);
  }

  void write() throws Exception {
    List<Contestant> ucx = Contestant.ucx(DEVICE, "ucp_put_lat", 8, 2_000_000);
    Contestant java = java("write-latency", 8);
    track.race(ucx, java);

    report.heading("shm0: 8 B write to the allocator's memory, which the target watches", "ns");
    double theirs = report.line("UCX", track.fastestOf(ucx)).median();
    report.atMost(report.line("Java", track.of(java)), 1.3, "UCX", theirs);
  }

  void rate() throws Exception {
    List<Contestant> ucx = Contestant.ucx(DEVICE, "tag_bw", 8, 8_000_000);
    Contestant jucx = Contestant.jucx(DEVICE, "jucx-stream", 8);
    Contestant java = java("send-stream", 8);
    track.race(ucx, java, jucx);

    report.heading("shm0: 8 B sends, in lists of 32", "M/s");
    double theirs = report.line("UCX", track.fastestOf(ucx).millionsPerSecond(1)).median();
    report.line("JUCX", track.of(jucx).millionsPerSecond(1));
    report.atLeast(report.line("Java", track.of(java).millionsPerSecond(1)), 1, "UCX", theirs);
  }

  void bulk() throws Exception {
    List<Contestant> ucx = Contestant.ucx(DEVICE, "tag_bw", MIB, 4000);
    Contestant jucx = Contestant.jucx(DEVICE, "jucx-stream", MIB);
    Map<String, Contestant> sweep = new LinkedHashMap<>();
    for (int[] at : OFFSETS) {
      sweep.put(
          "Java, " + at[0] + " and " + at[1] + " bytes into a page",
          java("send-stream", MIB).atOffsets(at[0], at[1]));
    }
    track.race(ucx, List.copyOf(sweep.values()), jucx);

    report.heading("shm0: 1 MiB send, between direct buffers", "GB/s");
    double theirs = report.line("UCX", track.fastestOf(ucx).gigabytesPerSecond(MIB)).median();
    report.line("JUCX", track.of(jucx).gigabytesPerSecond(MIB));
    sweep.forEach(
        (name, java) ->
            report.atLeast(
                report.line(name, track.of(java).gigabytesPerSecond(MIB)), 1.2, "UCX", theirs));
  }

  void singlePass() throws Exception {
    int size = 128 * MIB;
    Contestant memcpy = Contestant.rustAlone("memcpy-once", size);
    List<String> works = List.of("write", "read", "send");
    track.race(memcpy, works.stream().map(work -> java(work + "-once", size)).toList());

    report.heading("shm0: 128 MiB once, in requests of 1 MiB, on the allocator's memory", "GB/s");
    double limit = report.line("memcpy", track.of(memcpy).gigabytesPerSecond(size)).median();
    for (String work : works) {
      Figure ours = track.of(java(work + "-once", size)).gigabytesPerSecond(size);
      report.atLeast(
          report.line("Java, " + work, ours), work.equals("send") ? 0.4 : 0.7, "memcpy", limit);
    }
  }

  void sleeping() throws Exception {
    Contestant socket = java("socket-latency", 8);
    Contestant java = java("sleeping-latency", 8);
    track.race(socket, java);

    report.heading("shm0: 8 B send, one way, asleep on a completion channel", "ns");
    double theirs = report.line("Java, a blocking Unix socket", track.of(socket)).median();
    report.atMost(report.line("Java", track.of(java)), 1.1, "the socket", theirs);
  }

  void oneSided() throws Exception {
    List<Contestant> put = Contestant.ucx(DEVICE, "ucp_put_bw", MIB, 10_000);
    List<Contestant> get = Contestant.ucx(DEVICE, "ucp_get", MIB, 10_000);
    Contestant memcpy = Contestant.rustAlone("memcpy", MIB);
    Contestant write = java("write-stream", MIB);
    Contestant read = java("read-stream", MIB);
    track.race(memcpy, write, read, put, get);

    report.heading("shm0: 1 MiB write and read, on the allocator's memory", "GB/s");
    double limit = report.line("memcpy", track.of(memcpy).gigabytesPerSecond(MIB)).median();
    report.line("UCX, put", track.fastestOf(put).gigabytesPerSecond(MIB));
    report.line("UCX, get", track.fastestOf(get).gigabytesPerSecond(MIB));
    report.atLeast(
        report.line("Java, write", track.of(write).gigabytesPerSecond(MIB)), 0.85, "memcpy", limit);
    report.atLeast(
        report.line("Java, read", track.of(read).gigabytesPerSecond(MIB)), 0.85, "memcpy", limit);
  }

  void transferLayer() throws Exception {
    List<String> works = List.of("send-latency", "message-latency", "put-latency");
    List<Contestant> rust = works.stream().map(SharedMemory::rust).toList();
    List<Contestant> java = works.stream().map(work -> java(work, 8)).toList();
    track.race(rust, java);

    report.heading("shm0: the transfer layer, 8 B one way", "ns");
    compareWithVerbs("Rust", rust, 60);
    compareWithVerbs("Java", java, 120);
  }

  private void compareWithVerbs(String language, List<Contestant> three, int more) {
    double verbs = report.line(language + ", verbs send", track.of(three.get(0))).median();
    report.atMostAbove(
        report.line(language + ", message", track.of(three.get(1))), more, "verbs", verbs);
    report.atMostAbove(
        report.line(language + ", notified put", track.of(three.get(2))), more, "verbs", verbs);
  }
}
