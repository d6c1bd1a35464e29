package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.io.InputStream;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import org.apache.spark.network.buffer.ManagedBuffer;
import org.apache.spark.network.shuffle.BlockFetchingListener;

/** Stands for Spark's reader: has the bytes or the failure of each block. */
final class Arrivals implements BlockFetchingListener {
  private final String[] names;
  private final Map<String, Object> outcomes = new ConcurrentHashMap<>();
  private final CountDownLatch missing;

  Arrivals(String... names) {
    this.names = names;
    missing = new CountDownLatch(names.length);
  }

  @Override
  public void onBlockFetchSuccess(String name, ManagedBuffer block) {
    try (InputStream bytes = block.createInputStream()) {
      note(name, bytes.readAllBytes());
    } catch (IOException failure) {
      note(name, failure);
    }
  }

  @Override
  public void onBlockFetchFailure(String name, Throwable cause) {
    note(name, cause);
  }

  void fail(String[] left, Throwable cause) {
    for (String name : left) {
      note(name, cause);
    }
  }

  private void note(String name, Object outcome) {
    outcomes.merge(name, outcome, (first, second) -> "reported twice");
    missing.countDown();
  }

  Object outcomeOf(String name) throws InterruptedException {
    missing.await();
    assertEquals(names.length, outcomes.size());
    return outcomes.get(name);
  }

  void assertIntact(Map<String, byte[]> expected) throws InterruptedException {
    for (String name : names) {
      Object outcome = outcomeOf(name);
      byte[] bytes = assertInstanceOf(byte[].class, outcome, outcome::toString);
      assertArrayEquals(expected.get(name), bytes, name);
    }
  }

  void assertFailed(String cause) throws InterruptedException {
    for (String name : names) {
      String text = assertInstanceOf(Throwable.class, outcomeOf(name)).toString();
      assertTrue(text.contains(cause), text);
    }
  }
}
