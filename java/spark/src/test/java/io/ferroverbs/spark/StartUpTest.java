package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.List;
import java.util.Optional;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Settings, and the reasons to stay off. */
class StartUpTest {
  private static Settings with(String name, String value) {
    return Settings.of(new SparkConf(false).set(Settings.PREFIX + name, value));
  }

  @Test
  void settingsAreTakenAsPeopleTypeThem() {
    for (String size : List.of("64m", "64MB", " 64 MiB ", "65536k", "67108864", "67108864b")) {
      assertEquals(64 << 20, with("memory", size).memory(), size);
    }
    for (String time : List.of("120", "120s", "2min", "2 M", "120000ms")) {
      assertEquals(Duration.ofMinutes(2), with("connectTimeout", time).connectTimeout(), time);
    }
    assertTrue(with("strict", " True").isStrict());
    assertEquals(Settings.of(new SparkConf(false)), with("memory", " "));
  }

  @ParameterizedTest
  @CsvSource({
    "memory, 64, a size from 1m to 1g",
    "memory, 1.5m, a size",
    "memory, 1 2m, a size",
    "memory, 99999999999p, a size",
    "port, 65536, a port",
    "connectTimeout, 0, a time above zero",
    "strict, yes, true or false",
    "Device, tcp0, is not a setting"
  })
  void aWrongSettingIsNamed(String name, String value, String expected) {
    String error =
        assertThrows(IllegalArgumentException.class, () -> with(name, value)).getMessage();
    assertTrue(error.startsWith(Settings.PREFIX + name) && error.contains(expected), error);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "spark.network.crypto.enabled",
        "spark.authenticate.enableSaslEncryption",
        "spark.network.sasl.serverAlwaysEncrypt",
        "spark.ssl.rpc.enabled",
        "spark.shuffle.service.enabled"
      })
  void someOfSparksSettingsKeepItOff(String key) {
    SparkConf conf = new SparkConf(false);
    assertTrue(Obstacles.find(conf.set(key, "TRUE "), "4.3.0").orElseThrow().startsWith(key));
    assertEquals(Optional.empty(), Obstacles.find(conf.set(key, "false"), "4.3.0"));
  }

  interface LaterClient {
    void prefetchBlocks(String[] blocks);
  }

  @Test
  void anotherSparkKeepsItOff() {
    for (String version : List.of("3.4.4", "5.0.0")) {
      assertTrue(Obstacles.find(new SparkConf(false), version).orElseThrow().endsWith(version));
    }
    assertThrows(NoSuchMethodException.class, () -> Internals.requireOverridden(LaterClient.class));
  }
}
