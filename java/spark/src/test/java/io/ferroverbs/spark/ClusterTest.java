package io.ferroverbs.spark;

import static java.util.concurrent.TimeUnit.MINUTES;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.ferroverbs.spark.Submission.Outcome;
import io.ferroverbs.spark.jobs.Mishaps;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Whole applications, on real executors. */
@Timeout(value = 10, unit = MINUTES)
class ClusterTest {
  private static final String[] SORT_AND_JOIN = {"sort", "join"};

  private static Map<String, String> sortedAndJoined;

  /** The rows are the same in every version. */
  private static void assertSortsAndJoins(Outcome ours) throws Exception {
    if (sortedAndJoined == null) {
      sortedAndJoined = new Submission(3).run(SORT_AND_JOIN).results();
      assertEquals(2, sortedAndJoined.size());
    }
    assertEquals(sortedAndJoined, ours.results());
  }

  private static Outcome assertSameAsStock(Submission submission) throws Exception {
    Outcome ours = submission.withPlugin().run(SORT_AND_JOIN);
    assertSortsAndJoins(ours);
    ours.assertAllWentThroughUs();
    assertEquals("true", ours.values().get("isCoalesced"));
    return ours;
  }

  private static Outcome assertSurvivesAKill(Submission submission) throws Exception {
    // A reducer then has blocks left to ask for when the other executor dies.
    submission.set("reducer.maxSizeInFlight=1m", "shuffle.io.retryWait=1s");
    Outcome outcome = submission.withPlugin().run("kill");
    assertEquals(Mishaps.INTACT, outcome.number("intact"));
    assertTrue(
        outcome.values().get("fetchFailures").contains(".FetchFailedException"), outcome::toString);
    assertTrue(
        outcome.number("failedFetches") > 0 && outcome.number("fetchedBytes") > 0,
        outcome::toString);
    assertEquals(0, outcome.number("fallbackBytes"));
    return outcome;
  }

  @Test
  @Tag("long")
  void spark3SortsAndJoins() throws Exception {
    assertSameAsStock(new Submission(3));
  }

  @Test
  void aKilledExecutorIsSurvived() throws Exception {
    assertSurvivesAKill(new Submission(4));
  }

  @Test
  @Tag("long")
  void aKilledExecutorIsSurvivedWithNoFallback() throws Exception {
    Submission strict = new Submission(3).set("ferroverbs.strict=true", "ferroverbs.device=tcp0");
    String failures = assertSurvivesAKill(strict).values().get("fetchFailures");
    assertTrue(failures.contains("spark.ferroverbs.strict is set"), failures);
  }

  @Test
  @Tag("long")
  void theQueriesOfTpchGiveStockSparksRows(@TempDir Path tables) throws Exception {
    Submission submission =
        new Submission(4).set("test.tables=" + tables, "sql.autoBroadcastJoinThreshold=-1");
    Map<String, String> stock = submission.run("tpch").results();
    assertEquals(22, stock.size());
    assertFalse(stock.values().stream().anyMatch(it -> it.startsWith("0 rows")), stock::toString);
    Outcome ours = submission.withPlugin().run("tpch");
    assertEquals(stock, ours.results());
    ours.assertAllWentThroughUs();
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 4})
  @Tag("long")
  void executorsInTwoNamespacesUseTcp0(int spark, @TempDir Path scratch) throws Exception {
    String near = System.getenv("NEAR");
    String master = "spark://" + near + ":7077";
    List<String> overThere = List.of("nsenter", "--net=" + System.getenv("FAR_SIDE"));
    try (Standalone cluster = new Standalone(spark, scratch)) {
      cluster.startMaster(near);
      cluster.startWorker(List.of(), near, master);
      cluster.startWorker(overThere, System.getenv("FAR"), master);
      Submission submission = new Submission(spark).option("--master", master);
      submission.environment.put("SPARK_LOCAL_IP", near);
      assertSameAsStock(submission.set("ferroverbs.device=tcp0", "ferroverbs.port=7471"));

      // With no device named, no adapter reaches the other host.
      Outcome unnamed = submission.set("ferroverbs.device=").run(SORT_AND_JOIN);
      assertSortsAndJoins(unnamed);
      assertEquals(unnamed.number("remoteBytes"), unnamed.number("fallbackBytes"));
      List<String> warnings =
          unnamed.log().lines().filter(it -> it.contains("own client")).toList();
      assertEquals(1, warnings.size(), unnamed.log());
      assertTrue(warnings.get(0).contains("tcp0"), unnamed.log());
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {3, 4})
  @Tag("long")
  void secretsEncryptedFilesAndDownloadsWork(int spark) throws Exception {
    assertSameAsStock(
        new Submission(spark)
            .set("authenticate=true", "authenticate.secret=sixteen bytes or more")
            .set("io.encryption.enabled=true", "io.compression.codec=zstd")
            .set("network.maxRemoteBlockSizeFetchToMem=100k", "ferroverbs.interface=lo"));
  }

  @Test
  @Tag("long")
  void aNewJdkWorksAndSoDoesTheHeap() throws Exception {
    Submission submission = new Submission(4);
    submission.environment.put("JAVA_HOME", System.getenv("NEW_JDK"));
    assertSameAsStock(submission);
    assertSameAsStock(submission.set("network.io.preferDirectBufs=false"));
  }

  @Test
  @Tag("long")
  void pythonShuffles() throws Exception {
    List<String> job = List.of("java/spark/src/test/python/job.py");
    Submission submission =
        new Submission(4).option("--jars", "build/ferroverbs-spark.jar," + Submission.JOBS);
    Map<String, String> stock = submission.submit(job).results();
    assertEquals(1, stock.size());
    Outcome ours = submission.withPlugin().submit(job);
    assertEquals(stock, ours.results());
    ours.assertAllWentThroughUs();
  }

  @Test
  @Tag("long")
  void aBlockBeyond2GibArrives() throws Exception {
    Outcome ours = new Submission(4).set("shuffle.compress=false").withPlugin().run("huge");
    assertEquals(2 * 2150, ours.number("result.huge"));
    ours.assertAllWentThroughUs();
    assertEquals(1, ours.number("fetchedBlocks"));
    assertTrue(ours.number("fetchedBytes") > Integer.MAX_VALUE);
  }

  @Test
  @Tag("long")
  void checksumsBlameTheDisk() throws Exception {
    Outcome outcome = new Submission(4).withPlugin().run("corrupt");
    assertEquals(Mishaps.INTACT, outcome.number("intact"));
    assertTrue(outcome.values().get("fetchFailures").contains("DISK_ISSUE"), outcome::toString);
  }

  @Test
  @Tag("long")
  void aRemovedShuffleHoldsNothing() throws Exception {
    Outcome outcome = new Submission(4).withPlugin().run("remove");
    assertTrue(outcome.number("heldBefore") > 0);
    assertEquals(0, outcome.number("heldAfter"));
    assertTrue(outcome.number("registeredBytes") < Wire.CHUNK);
  }

  @Test
  @Tag("long")
  void itSaysWhyItStaysOff() throws Exception {
    Submission encrypted =
        new Submission(4)
            .withPlugin()
            .set("authenticate=true", "authenticate.secret=s", "network.crypto.enabled=true");
    Outcome off = encrypted.run(SORT_AND_JOIN);
    assertSortsAndJoins(off);
    assertTrue(off.log().contains("stays off: spark.network.crypto.enabled is set"), off.log());
    assertFalse(off.values().containsKey("fetchedBytes"));
    Outcome strict = encrypted.set("ferroverbs.strict=true").run(SORT_AND_JOIN);
    assertNotEquals(0, strict.status());
    assertTrue(strict.log().contains("cannot be used: spark.network.crypto"), strict.log());
  }

  @Test
  @Tag("long")
  void executorsWithoutTheDeviceFallBack() throws Exception {
    Outcome ours =
        new Submission(4).withPlugin().set("ferroverbs.device=mlx5_9").run(SORT_AND_JOIN);
    assertSortsAndJoins(ours);
    assertEquals(ours.number("remoteBytes"), ours.number("fallbackBytes"));
    assertTrue(ours.log().matches("(?s).*could not start ferroverbs: [^\n]*mlx5_9.*"), ours.log());
  }
}
