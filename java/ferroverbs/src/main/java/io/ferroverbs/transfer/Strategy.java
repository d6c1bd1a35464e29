package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Codes;

/** How a window's bytes cross. One work request covers one contiguous remote range. */
public enum Strategy {
  /** A request for each remote block, which scatters to or gathers from several local ones. */
  LISTS(Abi.STRATEGY_LISTS),
  /** A request for each piece that is contiguous on both sides. */
  BLOCKS(Abi.STRATEGY_BLOCKS),
  /** One request for the whole span, holes included, through an intermediate buffer. */
  SIEVE(Abi.STRATEGY_SIEVE);

  private static final Codes<Strategy> CODES = new Codes<>(values(), it -> it.code);

  final int code;

  Strategy(int code) {
    this.code = code;
  }

  static Strategy of(long code) {
    return CODES.find(code, null);
  }
}
