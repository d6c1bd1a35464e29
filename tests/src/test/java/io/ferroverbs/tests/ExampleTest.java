package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;

import io.ferroverbs.examples.Columns;
import io.ferroverbs.examples.KeyValue;
import io.ferroverbs.examples.Shuffle;

class ExampleTest {
  private static void assertVerifies(long lines, Class<?> main, Device device) throws Exception {
    try (Child example =
        Child.jvm("-Dferroverbs.device=" + device, main, device.ip().getHostAddress())) {
      String printed = example.finish(0);
      assertEquals(
          lines, printed.lines().filter(line -> line.contains("verified")).count(), printed);
    }
  }

  @OnEveryDevice
  void fourProcessesShuffle(Device device) throws Exception {
    assertVerifies(4, Shuffle.class, device);
  }

  @OnEveryDevice
  void aKeyValueServerReturnsWhatWasSet(Device device) throws Exception {
    assertVerifies(1, KeyValue.class, device);
  }

  @OnEveryDevice
  void aColumnAndATileAreReadFromAMappedFile(Device device) throws Exception {
    assertVerifies(4, Columns.class, device);
  }
}
