package io.ferroverbs.spark;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.TreeMap;
import java.util.function.Consumer;

/**
 * The driver's end of a {@link Directory}. Messages are arrays of strings, since Spark's RPC does
 * not see the classes of a jar that comes with the application.
 */
final class Registry {
  /** Followed by an executor's id, and by its {@link Contact} if it has one. */
  static final String JOIN = "join";

  /** Followed by a serial number. The answer has the later joins, each under its own number. */
  static final String LIST = "list";

  /** Followed by an executor's id, a kind of trouble, and its cause. */
  static final String WARN = "warn";

  private final Consumer<String> log;
  private final NavigableMap<Long, String[]> joins = new TreeMap<>();
  private final Map<String, Long> serials = new HashMap<>();
  private final Set<String> logged = new HashSet<>();
  private long latest;

  Registry(Consumer<String> log) {
    this.log = log;
  }

  synchronized List<String[]> answer(String[] message) {
    switch (message[0]) {
      case JOIN -> {
        remove(message[1]);
        message[0] = Long.toString(++latest);
        joins.put(latest, message);
        serials.put(message[1], latest);
      }
      case LIST -> {
        return new ArrayList<>(joins.tailMap(Long.valueOf(message[1]), false).values());
      }
      case WARN -> {
        if (logged.add(message[2])) {
          log.accept("executor " + message[1] + " " + message[2] + ": " + message[3]);
        }
      }
      default -> throw new IllegalArgumentException("no message is called " + message[0]);
    }
    return null;
  }

  synchronized void remove(String executor) {
    Long serial = serials.remove(executor);
    if (serial != null) {
      joins.remove(serial);
    }
  }
}
