package io.ferroverbs.spark;

/** Makes the plugin's threads, none of which keeps an executor alive. */
final class Daemons {
  private Daemons() {}

  static Thread create(String name, Runnable work) {
    // A task's thread would otherwise bequeath its inheritable values.
    Thread thread = new Thread(null, work, "ferroverbs-shuffle-" + name, 0, false);
    thread.setDaemon(true);
    return thread;
  }
}
