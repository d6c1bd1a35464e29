package io.ferroverbs.benchmarks;

import static io.ferroverbs.benchmarks.Contestant.jmh;

/** What a user with an adapter pays for the binding. */
record Binding(Track track, Report report) {
  void cost() throws Exception {
    Contestant c = Contestant.cLoop(1);
    Contestant cLists = Contestant.cLoop(32);
    Contestant rust = Contestant.rustOnStandIn();
    Contestant minimal = jmh("minimal");
    Contestant prepared = jmh("prepared");
    Contestant inline = jmh("inline");
    Contestant lists = jmh("lists");
    Contestant eachTime = jmh("preparedEachTime");
    Contestant oneCall = jmh("oneCall");
    Contestant disni = jmh("disni");
    track.race(c, minimal, prepared, disni, inline, oneCall, eachTime, cLists, lists, rust);

    report.heading("Post a send and poll it, on a stand-in libibverbs", "ns");
    double inC = report.line("C", track.of(c)).median();
    double floor = report.line("a minimal JNI binding, unchecked", track.of(minimal)).median();
    report.atMost(report.line("Java, prepared", track.of(prepared)), 1.3, "minimal", floor);
    report.atMost(
        report.line("Java, through DiSNI's API", track.of(disni)), 1.65, "minimal", floor);
    report.line("Java, prepared and inline", track.of(inline));
    report.atMost(report.line("Java, in one call", track.of(oneCall)), 1.05, "minimal", floor);
    report.atMost(
        report.line("Java, prepared each time", track.of(eachTime)), 3.5, "minimal", floor);
    report.atMostAbove(report.line("Rust, safe API", track.of(rust)), 15, "C", inC);
    double listsInC = report.line("C, lists of 32", track.of(cLists)).median();
    report.atMostAbove(report.line("Java, lists of 32", track.of(lists)), 4, "C", listsInC);
  }
}
