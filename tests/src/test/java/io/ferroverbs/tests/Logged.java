package io.ferroverbs.tests;

import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.logging.Handler;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.regex.Pattern;

/** Collects what the library logs, at every level. */
final class Logged extends Handler implements AutoCloseable {
  final List<LogRecord> records = new CopyOnWriteArrayList<>();
  private final Logger logger = Logger.getLogger("io.ferroverbs");

  private final Pattern wanted;

  Logged() {
    this("");
  }

  /** Keeps only the messages in which this expression is found. */
  Logged(String wanted) {
    this.wanted = Pattern.compile(wanted);
    logger.setLevel(java.util.logging.Level.ALL);
    logger.setUseParentHandlers(false);
    logger.addHandler(this);
  }

  long count(String words) {
    return records.stream()
        .filter(record -> (record.getMessage() + record.getThrown()).contains(words))
        .count();
  }

  @Override
  public void publish(LogRecord record) {
    if (wanted.matcher(record.getMessage() + Arrays.toString(record.getParameters())).find()) {
      records.add(record);
    }
  }

  @Override
  public void flush() {}

  @Override
  public void close() {
    logger.removeHandler(this);
    logger.setUseParentHandlers(true);
    logger.setLevel(null);
  }
}
