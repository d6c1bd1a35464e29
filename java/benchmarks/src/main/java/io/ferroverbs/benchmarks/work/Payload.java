package io.ferroverbs.benchmarks.work;

import java.nio.ByteBuffer;
import java.util.Random;
import java.util.function.ObjIntConsumer;

/** Slots of one message each: a number at either end, and the same noise between them. */
final class Payload {
  /** A prime, so that the noise repeats at no distance that a copy could be off by. */
  private static final int LONGEST_PIECE = 1_048_583;

  private final ByteBuffer memory;
  private final int size;

  Payload(ByteBuffer memory, int size) {
    this.memory = memory;
    this.size = size;
  }

  /** Calls {@code visit} with each piece of each slot's noise, and its place. */
  private void eachPiece(ObjIntConsumer<ByteBuffer> visit) {
    byte[] noise = new byte[Math.min(size, LONGEST_PIECE)];
    new Random(size).nextBytes(noise);
    for (int start = 0; start < memory.capacity(); start += size) {
      int end = start + size - Long.BYTES;
      for (int at = start + Long.BYTES; at < end; at += noise.length) {
        visit.accept(ByteBuffer.wrap(noise, 0, Math.min(noise.length, end - at)), at);
      }
    }
  }

  Payload fill() {
    eachPiece((noise, at) -> memory.put(at, noise, 0, noise.limit()));
    return this;
  }

  /** Touches every page, as the owner of a buffer that is in use has. */
  void clear() {
    for (int at = 0; at < memory.capacity(); at += Long.BYTES) {
      memory.putLong(at, 0);
    }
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
    eachPiece(
        (noise, at) -> Side.require(memory.slice(at, noise.limit()).equals(noise), "wrong bytes"));
  }
}
