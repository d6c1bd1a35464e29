package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Runs in the guest, on the path that adapters take. */
@Tag("kernel")
class KernelTest {
  @ParameterizedTest
  @CsvSource({"RXE_ADDR, rxe0", "SIW_ADDR, siw0"})
  void theAddressChoosesTheAdapterAndBlocksCrossIt(String address, String device) throws Exception {
    Terms terms = Rig.terms("", "the secret", Duration.ofMinutes(1));
    try (Rig rig = new Rig(terms, System.getenv(address))) {
      assertEquals(device, rig.server.domain().getContext().getDeviceName());
      String[] names = rig.write(0, 1, 5_000_000, 0, 30_000, 70_000);
      BlockFetcher fetcher = rig.fetcher();
      rig.fetch(fetcher, rig.contact, names).assertIntact(rig.blocks);
      for (String name : names) {
        rig.fetch(fetcher, rig.contact, name).assertIntact(rig.blocks);
      }
      long limit = rig.server.domain().getContext().getLockedMemoryLimit();
      assertTrue(rig.server.registeredBytes() < limit / 4);
      rig.server.close();
      rig.fetch(fetcher, rig.contact, names).assertFailed("");
    }
  }
}
