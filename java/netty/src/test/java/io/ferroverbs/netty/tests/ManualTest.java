package io.ferroverbs.netty.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the programs of the transport's page, which need what only this class path has. */
class ManualTest {
  static Stream<String> programs() throws IOException {
    return Pattern.compile("(?sm)^```java\n(.*?)^```")
        .matcher(Files.readString(Path.of("docs/netty.md")))
        .results()
        .map(it -> it.group(1));
  }

  @ParameterizedTest(name = "program {index}")
  @MethodSource("programs")
  void aProgramPrintsWhatItsCommentSays(String code, @TempDir Path folder) throws Exception {
    Process program =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-Dferroverbs.device=" + Transport.DEVICE,
                "--add-opens=java.base/java.nio=ALL-UNNAMED",
                "-cp",
                System.getProperty("java.class.path"),
                Files.writeString(folder.resolve("Program.java"), code).toString())
            .redirectErrorStream(true)
            .start();
    String printed = new String(program.getInputStream().readAllBytes());
    assertEquals(0, program.waitFor(), printed);
    assertTrue(
        printed.lines().anyMatch(code.replaceAll("(?s).*// prints ([^\n]*).*", "$1")::equals),
        printed);
  }
}
