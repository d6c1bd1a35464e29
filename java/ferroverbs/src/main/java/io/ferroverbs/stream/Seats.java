package io.ferroverbs.stream;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/** A selector's members, by the tokens that native code reports. Finding one takes no lock. */
final class Seats<T> {
  /**
   * The low half of its token is its index. The rest tells it from those that had that index
   * before.
   */
  static final class Seat<T> {
    final Seats<T> owner;
    final Selectable member;
    final long token;
    volatile T attachment;

    private Seat(Seats<T> owner, Selectable member, long token) {
      this.owner = owner;
      this.member = member;
      this.token = token;
    }

    void vacate() {
      owner.remove(this);
    }
  }

  private final ArrayDeque<Integer> free = new ArrayDeque<>();
  private volatile Seat<?>[] table = new Seat<?>[16];
  private int used;
  private long serial;
  private boolean isClosed;

  /** Returns null once it is closed. */
  synchronized Seat<T> add(Selectable member) {
    if (isClosed) {
      return null;
    }
    int index = free.isEmpty() ? used++ : free.pop();
    Seat<?>[] grown = index < table.length ? table : Arrays.copyOf(table, 2 * index);
    Seat<T> seat = new Seat<>(this, member, ++serial << Integer.SIZE | index);
    grown[index] = seat;
    table = grown;
    return seat;
  }

  private synchronized void remove(Seat<T> seat) {
    table[(int) seat.token] = null;
    free.push((int) seat.token);
  }

  /** Returns null if it has been vacated. */
  @SuppressWarnings("unchecked") // Only add fills the table.
  Seat<T> find(long token) {
    Seat<?> seat = table[(int) token];
    return seat != null && seat.token == token ? (Seat<T>) seat : null;
  }

  /** No more members than this can be ready at once. */
  int capacity() {
    return table.length;
  }

  /** Takes no more, and returns the members. */
  synchronized List<Selectable> close() {
    isClosed = true;
    return Arrays.stream(table).filter(Objects::nonNull).map(seat -> seat.member).toList();
  }
}
