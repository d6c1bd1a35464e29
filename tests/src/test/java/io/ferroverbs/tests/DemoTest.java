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
  void theTwoEndsCanBeStartedApart() throws Exception {
    String tcp0 = "-Dferroverbs.device=tcp0";
    Path file = Files.write(folder.resolve("small"), pattern(9));
    try (Child server = Child.jvm(tcp0, Demo.class, "--serve", "[::1]:0");
        Child client =
            Child.jvm(
                tcp0,
                Demo.class,
                "--connect",
                "[::1]:" + server.awaitLine("listening on port "),
                file);
        Child unclear = Child.jvm(Demo.class, "--connect", "::1:7471")) {
      assertMentions("tcp0, to [::1]", client.finish(0));
      server.finish(0);
      assertMentions("is not HOST:PORT", unclear.finish(1));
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
