package io.ferroverbs.netty;

import io.ferroverbs.stream.Selectable;
import io.ferroverbs.stream.StreamSelector;
import io.netty.channel.IoEvent;
import io.netty.channel.IoHandle;
import io.netty.channel.IoOps;
import java.util.stream.IntStream;

/** What a channel registers with an {@link RdmaIoHandler}. */
interface RdmaIoHandle extends IoHandle {
  /** Returns null until it has been bound, or has started to connect. */
  Selectable selectable();

  @Override
  void close();

  /** A set of {@link StreamSelector}'s bits: what to watch for, or what holds. */
  record Ready(int bits) implements IoOps, IoEvent {
    private static final Ready[] ALL =
        IntStream.range(0, 2 * StreamSelector.FAILED).mapToObj(Ready::new).toArray(Ready[]::new);

    static Ready of(int bits) {
      return ALL[bits];
    }
  }
}
