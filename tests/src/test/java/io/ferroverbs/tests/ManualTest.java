package io.ferroverbs.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.transfer.Details;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;

/** Runs the manual's Java, and follows its links. tests/artifact runs its other languages. */
@Tag("host")
class ManualTest {
  private static final Path ROOT = Path.of("..");
  private static final Pattern JAVA = Pattern.compile("(?sm)^```java\n(.*?)^```");
  private static final Pattern LINK = Pattern.compile("]\\((?!https?:)([^)]+)");
  private static final Pattern HEADING = Pattern.compile("(?m)^#+ (.*)");
  private static final String PLACE = "// An example goes here.";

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

  /** Returns the program into which a page's shorter examples go. */
  private static String frameFor(Path page) throws IOException {
    return Stream.concat(
            find(JAVA, page).stream(), find(JAVA, ROOT.resolve("docs/transfer.md")).stream())
        .filter(code -> code.contains(PLACE))
        .findFirst()
        .orElseThrow();
  }

  static Stream<Arguments> programs() throws IOException {
    Stream.Builder<Arguments> programs = Stream.builder();
    for (Path page : pages()) {
      // The Netty transport's tests run that page's.
      for (String code : page.endsWith("netty.md") ? List.<String>of() : find(JAVA, page)) {
        String whole = code.startsWith("import") ? code : frameFor(page).replace(PLACE, code);
        programs.add(Arguments.of(page, whole));
      }
    }
    return programs.build();
  }

  /** A line that ends in {@code // prints TEXT} must do that. */
  @ParameterizedTest(name = "{index}, in {0}")
  @MethodSource("programs")
  void aProgramCompilesAndRuns(Path page, String code, @TempDir Path folder) throws Exception {
    String name = code.replaceFirst("(?s).*?public class (\\w+).*", "$1");
    Path source = Files.writeString(folder.resolve(name + ".java"), code);
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, errors, errors, "-proc:none", source.toString());
    assertEquals(0, status, errors::toString);

    String path = System.getProperty("java.class.path") + ":" + folder;
    List<String> printed = new ArrayList<>();
    try (Child first = Child.jvm("-cp", path, name, "server", "localhost")) {
      if (code.contains("equals(\"server\")")) {
        first.awaitLine("listening on ");
        try (Child second = Child.jvm("-cp", path, name, "client", "localhost")) {
          printed.addAll(second.finish(0).lines().toList());
        }
      }
      printed.addAll(first.finish(0).lines().toList());
    }
    for (String promised : find(Pattern.compile("// prints (.*)"), source)) {
      assertTrue(printed.contains(promised), () -> page + " printed " + printed);
    }
  }

  @Test
  void everyLinkLeadsToAFileAndItsHeading() throws IOException {
    List<String> broken = new ArrayList<>();
    for (Path page : pages()) {
      for (String link : find(LINK, page)) {
        String[] parts = link.split("#");
        Path target = parts[0].isEmpty() ? page : page.resolveSibling(parts[0]);
        if (Files.notExists(target) || parts.length > 1 && !anchors(target).contains(parts[1])) {
          broken.add(page + ": " + link);
        }
      }
    }
    assertEquals(List.of(), broken);
  }

  private static List<String> anchors(Path page) throws IOException {
    return find(HEADING, page).stream()
        .map(it -> it.toLowerCase(Locale.ROOT).replaceAll("[^\\w -]", "").replace(' ', '-'))
        .toList();
  }

  @Test
  void everyFieldOfTheEarlierSystemsHasItsJavaMethod() throws Exception {
    Pattern thirdColumn = Pattern.compile("(?m)^\\| `[^|]*\\|[^|]*\\|([^|]*)");
    List<String> cells = find(thirdColumn, ROOT.resolve("docs/origins.md"));
    assertTrue(cells.size() > 20, cells::toString);
    for (String name : String.join(",", cells).replaceAll("[` ]", "").split(",")) {
      String[] parts = (name.contains(".") ? name : "Details." + name).split("\\.");
      Class.forName(Details.class.getPackageName() + "." + parts[0]).getMethod(parts[1]);
    }
  }
}
