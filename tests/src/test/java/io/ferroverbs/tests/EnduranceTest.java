package io.ferroverbs.tests;

import org.junit.jupiter.api.Tag;

class EnduranceTest {
  @OnEveryDevice
  @Tag("host")
  void checkedOperationsAndConnectionChurnLeaveTheProcessFlat(Device device) throws Exception {
    try (Child child =
        Child.jvm(
            "-Xms32m",
            "-Xmx32m",
            "-XX:+AlwaysPreTouch",
            "-XX:-CheckJNICalls",
            Endurance.class,
            device,
            device.ip().getHostAddress(),
            Soak.count(100_000, 50_000_000),
            Soak.count(150, 9000))) {
      Soak.report(child.finish(0));
    }
  }
}
