package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.MOMENT;
import static io.ferroverbs.tests.Fixtures.OPEN;
import static io.ferroverbs.tests.Workers.LONG;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import io.ferroverbs.transfer.Layout;
import io.ferroverbs.transfer.WorkerOptions;
import java.lang.reflect.Array;
import java.lang.reflect.Modifier;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.Type;
import java.lang.reflect.TypeVariable;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.Collections;
import java.util.LinkedList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.function.Consumer;
import java.util.function.ObjIntConsumer;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/** The objects that {@link Misuse} calls and passes, open or closed, and its other arguments. */
final class Stock {
  private static final int SHELF = 6;
  private static final int LARGEST = 1 << 20;
  private static final int PAGE = 4096;
  private static final byte UNTOUCHED = 0x5a;

  private final Map<Class<?>, AtomicReferenceArray<Object>> shelves = new ConcurrentHashMap<>();

  /** Only its middle page is ever passed. */
  private final ByteBuffer guarded;

  private final List<Object> plain = new ArrayList<>();

  /** Nothing is called but these addresses, and nothing is mapped but that file. */
  Stock(Device device, List<SocketAddress> addresses, Path file) {
    guarded = ByteBuffer.allocateDirect(3 * PAGE);
    while (guarded.hasRemaining()) {
      guarded.put(UNTOUCHED);
    }
    ByteBuffer page = guarded.slice(PAGE, PAGE);
    Consumer<Object> thrower =
        any -> {
          throw new IllegalStateException("a listener's own mistake");
        };
    ObjIntConsumer<Object> action = (attachment, ready) -> {};
    plain.addAll(addresses);
    Collections.addAll(plain, device.port(0), InetSocketAddress.createUnresolved("nowhere", 1));
    Collections.addAll(
        plain, file, file, file.getParent(), file.resolve("absent"), thrower, action);
    Collections.addAll(plain, device.toString(), device.toString(), "shm0", " TCP0", "", "\0");
    Collections.addAll(
        plain, page, page.asReadOnlyBuffer(), page.slice(9, 0), ByteBuffer.allocate(9));
    Collections.addAll(plain, new BitSet(), everyProcessor());
    Collections.addAll(plain, Duration.ZERO, Duration.ZERO, Duration.ofNanos(50_000));
    Collections.addAll(plain, Duration.ofDays(-1), ChronoUnit.FOREVER.getDuration());
  }

  /** Has only one scene's objects, which suit each other, and prefers its addresses and bytes. */
  Stock(Stock all, List<Object> scene, Random dice) {
    guarded = all.guarded;
    plain.addAll(all.plain);
    for (Object made : scene) {
      add(made, dice);
      if (made instanceof SocketAddress || made instanceof byte[]) {
        plain.addAll(Collections.nCopies(8, made));
      }
    }
  }

  private static BitSet everyProcessor() {
    BitSet all = new BitSet();
    all.set(0, 1024);
    return all;
  }

  static boolean isApi(Class<?> type) {
    return Modifier.isPublic(type.getModifiers())
        && type.getName().matches("(com\\.ibm|io\\.ferroverbs\\.(?!internal|tests)).*");
  }

  /** Keeps what a call gave, and returns what had to make room for it, or null. */
  Object add(Object made, Random dice) {
    if (made instanceof MemoryRegion region && region.getLongLength() > LARGEST
        || made instanceof Layout layout && layout.getSize() > LARGEST) {
      return made;
    } else if (made instanceof WorkerOptions options) {
      // A close ignores interrupts for this long.
      options.setTimeout(Duration.ofMillis(MOMENT));
    }
    Object displaced = null;
    int place = dice.nextInt(SHELF);
    List<Class<?>> types = new ArrayList<>();
    for (Class<?> type = made.getClass(); type != null; type = type.getSuperclass()) {
      types.add(type);
      Collections.addAll(types, type.getInterfaces());
    }
    for (Class<?> type : types) {
      if (isApi(type) || type == ByteBuffer.class) {
        AtomicReferenceArray<Object> shelf = shelf(type);
        if (IntStream.range(0, SHELF).noneMatch(at -> shelf.get(at) == made)) {
          Object old = shelf.getAndSet(place, made);
          displaced = displaced == null ? old : displaced;
        }
      }
    }
    return displaced;
  }

  private AtomicReferenceArray<Object> shelf(Class<?> type) {
    return shelves.computeIfAbsent(type, unused -> new AtomicReferenceArray<>(SHELF));
  }

  Stream<Object> everything() {
    return shelves.values().stream()
        .flatMap(shelf -> IntStream.range(0, SHELF).mapToObj(shelf::get));
  }

  /** Returns null if there is none. */
  <T> T any(Class<T> type, Random dice) {
    Object found = type.isEnum() ? one(dice, type.getEnumConstants()) : null;
    for (int start = dice.nextInt(SHELF), at = start; found == null && at < start + SHELF; at++) {
      found = shelf(type).get(at % SHELF);
    }
    return type.cast(found);
  }

  /** Makes up an argument for the method of that name. */
  Object argument(Type generic, String method, Random dice) {
    if (generic instanceof TypeVariable<?> variable) {
      return argument(variable.getBounds()[0], method, dice);
    }
    Class<?> type =
        (Class<?>) (generic instanceof ParameterizedType of ? of.getRawType() : generic);
    if (type.isPrimitive()) {
      return primitive(type, method, dice);
    } else if (dice.nextInt(16) == 0) {
      return null;
    } else if (type == byte[].class) {
      Object[] meant = plain.stream().filter(type::isInstance).toArray();
      return meant.length > 0 && dice.nextBoolean()
          ? ((byte[]) one(dice, meant)).clone()
          : new byte[(int) one(dice, 0, 1, 8, 16, 24, 65, 200, 5000, LONG)];
    } else if (type.isArray()) {
      Object array = Array.newInstance(type.getComponentType(), dice.nextInt(4));
      for (int index = 0; index < Array.getLength(array); index++) {
        Array.set(array, index, argument(type.getComponentType(), method, dice));
      }
      return array;
    } else if (List.class.isAssignableFrom(type)) {
      Type element = ((ParameterizedType) generic).getActualTypeArguments()[0];
      return Stream.generate(() -> argument(element, method, dice))
          .limit(dice.nextInt(4))
          .collect(Collectors.toCollection(LinkedList::new));
    }
    Object[] fitting = plain.stream().filter(type::isInstance).toArray();
    boolean stocked = fitting.length == 0 || type == ByteBuffer.class && dice.nextBoolean();
    return stocked ? any(type, dice) : one(dice, fitting);
  }

  private Object primitive(Class<?> type, String method, Random dice) {
    MemoryRegion region = dice.nextBoolean() ? any(MemoryRegion.class, dice) : null;
    if (type == boolean.class) {
      return dice.nextBoolean();
    } else if (region != null && type == int.class && method.matches(".*(Local|Remote)Key")) {
      return region.getRemoteKey();
    } else if (region != null && type == long.class && method.endsWith("Address")) {
      return region.getAddress() + dice.nextInt(-1, 3) * 8;
    } else if (dice.nextInt(4) > 0) {
      return one(dice, 0, 0, 0, 0, 1, 1, 1, 2, OPEN, 8, 64, PAGE);
    }
    return type == int.class
        ? one(dice, Integer.MIN_VALUE, -1, 255, 256, 1 << 15, 1 << 16, Integer.MAX_VALUE)
        : one(dice, Long.MIN_VALUE, -1L, 1L << 47, 1L << 62, Long.MAX_VALUE);
  }

  private static Object one(Random dice, Object[] choices) {
    return choices[dice.nextInt(choices.length)];
  }

  private static Object one(Random dice, Number... choices) {
    return choices[dice.nextInt(choices.length)];
  }

  void assertNothingWrittenOutOfBounds() {
    for (int at = 0; at < PAGE; at++) {
      assertEquals(UNTOUCHED, guarded.get(at));
      assertEquals(UNTOUCHED, guarded.get(2 * PAGE + at));
    }
  }
}
