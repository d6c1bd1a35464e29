package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the manual's Java, and follows its links. tests/artifact runs its Rust and build files. */
@Tag("host")
class ManualTest {
  private static final Path ROOT = Path.of("..");
  private static final Pattern JAVA = Pattern.compile("(?sm)^```java\n(.*?)^```");
  private static final Pattern LINK = Pattern.compile("]\\((?!https?:)([^)#]+)");
  private static final String AROUND_A_FRAGMENT =
      """
      import com.ibm.net.rdma.jverbs.cm.*;
      import com.ibm.net.rdma.jverbs.endpoints.*;
      import com.ibm.net.rdma.jverbs.verbs.*;
      import io.ferroverbs.*;
      import io.ferroverbs.transfer.*;
      import java.net.*;
      import java.nio.*;
      import java.util.*;
      class Fragment { public static void main(String[] arguments) throws Exception {
      %s
      }}
      """;

  private static List<Path> pages() throws IOException {
    try (Stream<Path> docs = Files.list(ROOT.resolve("docs"))) {
      return Stream.concat(Stream.of(ROOT.resolve("README.md")), docs.sorted())
          .filter(page -> page.toString().endsWith(".md"))
          .toList();
    }
  }

  private static List<String> find(Pattern pattern, Path page) throws IOException {
    return pattern.matcher(Files.readString(page)).results().map(it -> it.group(1)).toList();
  }

  static Stream<Arguments> programs() throws IOException {
    Stream.Builder<Arguments> programs = Stream.builder();
    for (Path page : pages()) {
      // The Netty transport's tests run that page's.
      if (!page.endsWith("netty.md")) {
        find(JAVA, page).forEach(code -> programs.add(Arguments.of(page, code)));
      }
    }
    return programs.build();
  }

  /** A line that ends in {@code // prints TEXT} must do that. */
  @ParameterizedTest(name = "in {0}")
  @MethodSource("programs")
  void aProgramCompilesAndRuns(Path page, String code, @TempDir Path folder) throws Exception {
    Path source = folder.resolve("Program.java");
    Files.writeString(source, code.startsWith("import") ? code : AROUND_A_FRAGMENT.formatted(code));
    try (Child program = Child.jvm(source)) {
      List<String> printed = program.finish(0).lines().toList();
      for (String promised : find(Pattern.compile("// prints (.*)"), source)) {
        assertTrue(printed.contains(promised), () -> page + " printed " + printed);
      }
    }
  }

  @Test
  void everyLinkLeadsToAFile() throws IOException {
    Stream.Builder<Path> targets = Stream.builder();
    for (Path page : pages()) {
      find(LINK, page).forEach(link -> targets.add(page.resolveSibling(link)));
    }
    assertEquals(List.of(), targets.build().filter(Files::notExists).toList());
  }
}
