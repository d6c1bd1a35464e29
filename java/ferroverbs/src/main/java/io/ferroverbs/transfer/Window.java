package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;

/** A stretch of a transfer that crosses in one way. */
public final class Window {
  private final long[] numbers;

  Window(long[] numbers) {
    this.numbers = numbers;
  }

  /** Returns how it crosses. */
  public Strategy getStrategy() {
    return Strategy.of(numbers[Abi.WINDOW_STRATEGY]);
  }

  /** Returns its lowest remote byte, counted from the plan's displacement. */
  public long getRemoteOffset() {
    return numbers[Abi.WINDOW_REMOTE_OFFSET];
  }

  /** Returns the bytes from there to just past its highest, holes included. */
  public long getSpan() {
    return numbers[Abi.WINDOW_SPAN];
  }

  /** Returns how many of the transfer's bytes come before it, counted without holes. */
  public long getWantedStart() {
    return numbers[Abi.WINDOW_WANTED_START];
  }

  /** Returns how many of the transfer's bytes come up to its end, counted without holes. */
  public long getWantedEnd() {
    return numbers[Abi.WINDOW_WANTED_END];
  }

  /** Returns its work requests. A sieved put with holes takes as many again, to read first. */
  public int getRequestCount() {
    return (int) numbers[Abi.WINDOW_REQUESTS];
  }

  /** Tells whether it goes through an intermediate buffer. */
  public boolean isStaged() {
    return numbers[Abi.WINDOW_STAGED] != 0;
  }
}
