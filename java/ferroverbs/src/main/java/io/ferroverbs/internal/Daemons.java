package io.ferroverbs.internal;

/** Starts the library's threads, none of which keeps a JVM alive. */
public final class Daemons {
  private Daemons() {}

  public static void start(String job, Runnable work) {
    Thread thread = new Thread(null, work, "ferroverbs-" + job, 0, false);
    thread.setDaemon(true);
    thread.start();
  }
}
