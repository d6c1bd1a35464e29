package io.ferroverbs.benchmarks.work;

import java.nio.ByteBuffer;
import java.util.Random;

/** Slots of one message each: a number at either end, and the same noise between them. */
final class Payload {
  private final ByteBuffer memory;
  private final int size;

  Payload(ByteBuffer memory, int size) {
    this.memory = memory;
    this.size = size;
  }

  private byte[] noise() {
    byte[] noise = new byte[Math.max(0, size - 2 * Long.BYTES)];
    new Random(size).nextBytes(noise);
    return noise;
  }

  Payload fill() {
    byte[] noise = noise();
    for (int start = 0; start < memory.capacity(); start += size) {
      memory.put(start + Long.BYTES, noise);
    }
    return this;
  }

  void stamp(int slot, long number) {
    memory.putLong(slot * size, number).putLong((slot + 1) * size - Long.BYTES, number);
  }

  long number(int slot) {
    long number = memory.getLong(slot * size);
    Side.require(memory.getLong((slot + 1) * size - Long.BYTES) == number, "a torn message");
    return number;
  }

  /** Compares every byte between the numbers, which takes too long to do for each message. */
  void verify() {
    ByteBuffer noise = ByteBuffer.wrap(noise());
    for (int start = 0; start < memory.capacity(); start += size) {
      Side.require(memory.slice(start + Long.BYTES, noise.capacity()).equals(noise), "wrong bytes");
    }
  }
}
