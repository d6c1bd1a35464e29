package io.ferroverbs.internal;

import java.util.Arrays;
import java.util.function.ToIntFunction;

/** Finds an enum's constant by its native number. */
public final class Codes<E> {
  private final E[] byCode;

  public Codes(E[] constants, ToIntFunction<E> code) {
    byCode = Arrays.copyOf(constants, Arrays.stream(constants).mapToInt(code).max().orElse(0) + 1);
    Arrays.fill(byCode, null);
    for (E constant : constants) {
      byCode[code.applyAsInt(constant)] = constant;
    }
  }

  public E find(long code, E otherwise) {
    E found = code >= 0 && code < byCode.length ? byCode[(int) code] : null;
    return found == null ? otherwise : found;
  }
}
