package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.assertMentions;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import com.google.gson.JsonObject;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import io.ferroverbs.cli.Main;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** The arguments, and the commands that need no peer. */
class CliTest {
  @Tag("host")
  @ParameterizedTest
  @ValueSource(
      strings = {
        "--help",
        "devices -h",
        "doctor --help",
        "PING --help",
        "perf -h",
        "selftest -h",
        "help",
        "help perf",
        "HELP Ping"
      })
  void helpSucceeds(String words) throws Exception {
    assertMentions("--json", new Cli(words).finish(0));
  }

  @Tag("host")
  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          ''                                  | Missing required subcommand
          pong                                | 'pong'
          ping                                | either -s
          ping -s -c                          | either -s
          ping -c                             | as in -c node1
          ping -s -I ::1                      | -I is for a client
          ping -c 3 localhost                 | For a count, type -C 3
          ping localhost -c 3                 | For a count, type -C 3
          ping -c 3                           | For a count, type -C 3
          ping -s 100 localhost               | For a size, type -S 100
          ping ::1 -a 127.0.0.1               | given twice
          ping ::1 -i 30                      | longer --timeout
          ping -4 -6 localhost                | either -4 or -6
          perf -s 4k localhost                | For a size, type -S 4k
          perf -c localhost -P 4              | start several pairs
          perf localhost -n 1000              | Type -t 10s
          perf localhost -R                   | type -o read
          ping localhost -c3                  | For a count, type -C 3
          perf localhost -a                   | For several sizes
          perf localhost -m 4096              | its MTU
          selftest -p 1                       | either -s
          ping -c -a ::1 -P                   | -P is for a server
          ping -c -a ~                        | is not an address
          ping -c -a [::1                     | is not an address
          ping -c -a localhost:               | is not an address
          ping -c -a localhost:65536          | is not an address
          ping -c -a localhost -p 65536       | above 65535
          ping -c -a [::1]:7471 -p 7472       | gives the port 7471, but -p gives 7472
          ping -c -a ::1 -C 1,000             | is not a whole number
          ping -c -a ::1 -C=-1                | is not a whole number
          ping -c -a ::1 -C 0                 | leave -C out
          ping -c -a ::1 -S 64k               | the size 65536 is outside
          ping -c -a ::1 -S 4x                | is not a size
          perf -c -a ::1 -S 0.3k              | is not a size
          perf -c -a ::1 -S 2g                | is not a size up to 1 GiB
          perf -c -a ::1 -S 8,0               | the size 0
          perf -c -a ::1 -o ,                 | is empty
          perf -c -a ::1 -o atomic            | 'atomic'
          perf -c -a ::1 -t 0                 | is not a time
          perf -c -a ::1 -t soon              | is not a time
          perf -c -a ::1 --depth 257          | the depth 257
          """)
  void aWrongArgumentIsNamedAndTheStatusIsTwo(String words, String cause) throws Exception {
    Cli cli = new Cli(words);
    assertMentions(cause, cli.finish(2));
    assertEquals("", cli.out.toString());
  }

  @Tag("host")
  @Test
  void aFailureIsJsonTooAndKeepsTheUsersTextAsText() throws Exception {
    List<JsonObject> lines = new Cli("--json devices --device x\"}\\").json(1);
    assertEquals(1, lines.size());
    assertMentions("there is no device", lines.get(0).get("error").getAsString());
  }

  @OnEveryDevice
  void devicesShowsWhatADeviceServesAndCanDo(Device device) throws Exception {
    JsonObject shown = new Cli("devices --json --device ~" + device + "~").json(0).get(0);
    assertEquals(device.toString(), shown.get("name").getAsString());
    assertMentions('"' + device.ip().getHostAddress() + '"', shown.get("addresses"));
    assertMentions("\"state\":\"active\"", shown.get("ports"));
    assertEquals(
        device.has(DeviceAttribute.Capability.ATOMICS),
        shown.get("capabilities").toString().contains("atomics"));
    assertMentions(device + "\n  kind", new Cli("devices").finish(0));
  }

  @OnEveryDevice
  void theDoctorRoutesToADeviceAndTestsIt(Device device) throws Exception {
    String address = device.ip().getHostAddress();
    String printed = new Cli("doctor --device " + device + " " + address).finish(0);
    assertMentions(device + " would serve " + address, printed);
    assertMentions(device + " sends, reads and writes", printed);
  }

  @Tag("host")
  @Test
  void theDoctorCallsNoOtherDeviceFineInPlaceOfAMissingOne() throws Exception {
    String printed = new Cli("doctor -d mlx9_9 127.0.0.1").finish(1);
    assertMentions("problem  device", printed);
    assertEquals(
        List.of(), printed.lines().filter(it -> it.matches("ok (?! *ferroverbs).*")).toList());
  }

  @OnEveryDevice
  void theSelfTestPassesBetweenTwoEnds(Device device) throws Exception {
    Cli server = new Cli(device, "selftest -s -p 0");
    List<JsonObject> report = new Cli(device, "selftest --json -c -p " + server.port()).json(0);
    assertEquals(0, report.get(report.size() - 1).get("failed").getAsInt());
    assertMentions("put and get", report);
    assertMentions("served", server.finish(0));
  }

  @Tag("host")
  @Test
  void theSelfTestPassesOnOneHostAndFailsWithNoServer() throws Exception {
    assertMentions("0 failed", new Cli("selftest").finish(0));
    assertMentions("1 checks, 1 failed", new Cli("selftest -c -a 127.0.0.1:1").finish(1));
  }

  @Tag("kernel")
  @ParameterizedTest
  @MethodSource("io.ferroverbs.tests.RpingTest#adapters")
  void theDoctorFindsThatAnAdapterDoesNotServeLoopback(Device device) throws Exception {
    String printed = new Cli("doctor --device " + device + " 127.0.0.1").finish(1);
    assertMentions("problem  route", printed);
    assertMentions("for " + device + ", is readable and writable", printed);
  }

  @Tag("host")
  @ParameterizedTest
  @CsvSource({
    "-Dferroverbs.device=mlx9_9, mlx9_9, Choose from",
    "-Dferroverbs.peer.timeout=soon, peer.timeout, Give a time",
    "-Dferroverbs.tmpdir=/proc/absent, /proc/absent, Name a folder"
  })
  void theDoctorGivesTheRemedyForABadSetting(String option, String cause, String remedy)
      throws Exception {
    try (Child doctor = Child.jvm(option, Main.class, "doctor")) {
      String printed = doctor.finish(1);
      assertMentions(cause, printed);
      assertMentions(remedy, printed);
      assertFalse(printed.contains("\tat "), printed);
    }
  }
}
