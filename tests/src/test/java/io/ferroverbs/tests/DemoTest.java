package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static io.ferroverbs.tests.Fixtures.pattern;
import static org.junit.jupiter.api.Assertions.assertEquals;

import io.ferroverbs.examples.Demo;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.MessageDigest;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DemoTest {
  @TempDir Path folder;

  @OnEveryDevice
  void theDemoMovesAFileBetweenTwoJvms(Device device) throws Exception {
    byte[] bytes = pattern(2_500_001);
    Path file = Files.write(folder.resolve("a file"), bytes);
    List<String> command =
        Child.java(
            "-Dferroverbs.device=" + device,
            Demo.class,
            "--address",
            device.ip().getHostAddress(),
            file);
    try (Child demo = new Child(Map.of(), command)) {
      String printed = demo.finish(0);
      assertMentions(device + ", between JVMs", printed);
      assertMentions(
          HexFormat.of().formatHex(MessageDigest.getInstance("SHA-256").digest(bytes)), printed);
      assertEquals(3, printed.lines().filter(line -> line.endsWith("checksum verified")).count());
    }
  }

  @Test
  @Tag("host")
  void anEmptyFileIsMovedAndAMissingOneIsNamed() throws Exception {
    try (Child empty = Child.jvm(Demo.class, Files.createFile(folder.resolve("empty")));
        Child missing = Child.jvm(Demo.class, folder.resolve("absent"))) {
      assertMentions("0 bytes", empty.finish(0));
      assertMentions("absent (No such file", missing.finish(1));
    }
  }
}
