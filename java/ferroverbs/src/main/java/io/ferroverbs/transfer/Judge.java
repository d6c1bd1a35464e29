package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;
import io.ferroverbs.internal.Addresses;
import io.ferroverbs.internal.Log;
import java.lang.System.Logger.Level;
import java.util.function.BiFunction;

/** The program's hook, as native code calls it. Null admits a client. */
record Judge(Admission admission) implements BiFunction<String, byte[], String> {
  @Override
  public String apply(String address, byte[] introduction) {
    // The caller only happens to drive the worker. An interrupt is for its own wait.
    boolean wasInterrupted = Thread.interrupted();
    try {
      return admission.rejection(Addresses.parse(address), introduction).orElse(null);
    } catch (RuntimeException | Error thrown) {
      Log.LOGGER.log(Level.ERROR, "a worker's admission hook has thrown", thrown);
      return Abi.HOOK_FAILED;
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }
}
