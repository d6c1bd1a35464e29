package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertFalse;

import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;

class MisuseTest {
  @OnEveryDevice
  @Tag("host")
  void randomCallsNeitherCrashNorHangAndFailOnlyAsDocumented(Device device, @TempDir Path folder)
      throws Exception {
    int calls = Soak.count(30_000, 500_000);
    try (Child child =
        Child.jvm(Misuse.class, device, device.ip().getHostAddress(), folder, calls)) {
      String printed = child.finish(0);
      assertFalse(printed.contains("panicked"), printed);
      Soak.report(printed);
    }
  }
}
