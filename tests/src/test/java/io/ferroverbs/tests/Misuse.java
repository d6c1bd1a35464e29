package io.ferroverbs.tests;

import static io.ferroverbs.tests.Fixtures.PATIENCE;
import static io.ferroverbs.tests.Fixtures.pattern;
import static io.ferroverbs.tests.Workers.LONG;
import static org.junit.jupiter.api.Assertions.assertEquals;

import com.ibm.net.rdma.jverbs.cm.ConnectionId;
import com.ibm.net.rdma.jverbs.endpoints.RdmaEndpointGroup;
import com.ibm.net.rdma.jverbs.verbs.DeviceAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.transfer.Worker;
import java.io.InterruptedIOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.SocketAddress;
import java.nio.ByteBuffer;
import java.nio.channels.ClosedChannelException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * A program whose threads call every public method in random order, on shared objects and with any
 * arguments. It checks each outcome against a model of what is closed.
 */
final class Misuse {
  private static final int THREADS = 4;
  private static final int CALLS_PER_SCENE = 500;

  /** For a method that has yet to succeed: how often a scene tries it, and how long it may wait. */
  private static final int TRIES_PER_SCENE = 20;

  private static final int LEASH_MILLIS = 10;

  /** The one that may crash, one that would let a close take for ever, and the program's own. */
  private static final String LEFT_OUT =
      ".*(unsafe|WorkerOptions.setTimeout|valueOf|dispatchCqEvent|Factory).*";

  /** Every other method that can throw an {@code IOException} must do so on a closed object. */
  private static final String WORKS_WHEN_CLOSED =
      "close|destroy.*|deregister.*|ack.*|allocate.*|share|registerMemory|getBuffer|probe"
          + "|discard|getCounters|awaitConnected";

  /** No embedded device has datagrams, and the hook works only within a connect or an accept. */
  private static final String CANNOT_SUCCEED =
      ".*(AddressHandle|PostSendMethod.getRemoteQueue|RdmaEndpointGroup.createQueuePair).*";

  private static final String BY_HAND = ".*ProtectionDomain.createQueuePair.*";

  private final Device device;
  private final Stock stock;
  private final List<Executable> calls = new ArrayList<>();
  private final Set<Executable> succeeded = ConcurrentHashMap.newKeySet();
  private final Set<Object> closed =
      Collections.synchronizedSet(Collections.newSetFromMap(new WeakHashMap<>()));
  private final Map<String, Throwable> faults = new ConcurrentHashMap<>();
  private final AtomicInteger remaining;
  private final AtomicInteger refused = new AtomicInteger();

  private Misuse(Device device, Stock stock, int count) throws Exception {
    this.device = device;
    this.stock = stock;
    remaining = new AtomicInteger(count);
    for (Executable call : publicApi()) {
      // Most methods only get or set a field.
      boolean acts = call.getExceptionTypes().length > 0 || call.getName().equals("execute");
      boolean ends = call.getName().matches("close|free|destroy.*|dealloc.*|disconnect");
      calls.addAll(Collections.nCopies(acts && !ends ? 8 : 1, call));
    }
  }

  public static void main(String[] arguments) throws Exception {
    Device device = Device.of(arguments[0], arguments[1]);
    Path file = Files.write(Path.of(arguments[2], "mapped"), pattern(LONG));
    try (Logged logged = new Logged("panicked");
        Pair bystanders = new Pair(device);
        Worker server = Worker.open(Workers.options(device).setProgressThread(true))) {
      ConnectionId silent = device.newId(bystanders.client.events);
      silent.bindAddress(device.port(0));
      List<SocketAddress> addresses =
          List.of(server.listen(device.port(0)), silent.getSourceAddress());
      Stock stock = new Stock(device, addresses, file);
      new Misuse(device, stock, Integer.parseInt(arguments[3])).run();
      stock.assertNothingWrittenOutOfBounds();
      bystanders.exchange();
      assertEquals(List.of(), logged.records);
    }
  }

  private static List<Executable> publicApi() throws Exception {
    Path jar = Path.of(Worker.class.getProtectionDomain().getCodeSource().getLocation().toURI());
    List<Executable> api = new ArrayList<>();
    try (FileSystem classes = FileSystems.newFileSystem(jar);
        Stream<Path> files = Files.walk(classes.getPath("/"))) {
      for (String file :
          files.map(Path::toString).filter(it -> it.matches("[^-]*\\.class")).toList()) {
        String name = file.substring(1, file.lastIndexOf('.')).replace('/', '.');
        Class<?> type = Class.forName(name, false, Worker.class.getClassLoader());
        if (Stock.isApi(type)) {
          Collections.addAll(api, type.getDeclaredMethods());
          if (!Modifier.isAbstract(type.getModifiers())
              && !Throwable.class.isAssignableFrom(type)) {
            Collections.addAll(api, type.getConstructors());
          }
        }
      }
    }
    api.removeIf(
        it ->
            !Modifier.isPublic(it.getModifiers())
                || it.isSynthetic()
                || it.toString().matches(LEFT_OUT));
    api.sort(Comparator.comparing(Executable::toString));
    return api;
  }

  private void run() throws Exception {
    int count = remaining.get();
    List<Caller> callers = IntStream.range(0, THREADS).mapToObj(Caller::new).toList();
    callers.forEach(Thread::start);
    while (callers.stream().anyMatch(Thread::isAlive)) {
      LockSupport.parkNanos(500_000);
      callers.forEach(Caller::watch);
    }
    faults.forEach((call, fault) -> new AssertionError(call, fault).printStackTrace());
    assertEquals(Set.of(), faults.keySet());
    assertEquals(List.of(), unproven(), "these never succeeded, so only their refusals are tested");
    succeeded.retainAll(calls);
    int methods = new HashSet<>(calls).size();
    System.out.printf(
        "%s: %d calls, %d refused; %d of %d methods succeeded at least once%n",
        device, count, refused.get(), succeeded.size(), methods);
  }

  /** Returns the methods that can succeed on this device, and have not. */
  private List<Executable> unproven() {
    boolean byHand = device.has(DeviceAttribute.Capability.MANUAL_CONNECTION);
    return calls.stream()
        .distinct()
        .filter(it -> !succeeded.contains(it) && !it.toString().matches(CANNOT_SUCCEED))
        .filter(it -> byHand || !it.toString().matches(BY_HAND))
        .toList();
  }

  private static boolean isDocumented(Throwable thrown) {
    return thrown.getCause() instanceof VerbsException cause && isDocumented(cause)
        || thrown instanceof ClosedChannelException
        || thrown instanceof IndexOutOfBoundsException && isFromStreams(thrown)
        || thrown instanceof VerbsException && !thrown.getMessage().contains("call native code")
        || thrown instanceof IllegalArgumentException
        || thrown instanceof IllegalStateException
        || thrown instanceof InterruptedIOException;
  }

  /** The interfaces of NIO's channels say so for a range of buffers. */
  private static boolean isFromStreams(Throwable thrown) {
    return Stream.of(thrown.getStackTrace())
            .anyMatch(it -> it.getMethodName().equals("checkFromIndexSize"))
        && Stream.of(thrown.getStackTrace())
            .anyMatch(it -> it.getClassName().endsWith("StreamChannel"));
  }

  private final class Caller extends Thread {
    private final Random dice;
    private final boolean insists;
    private Stock stock = Misuse.this.stock;
    private volatile long since = System.nanoTime();
    private boolean isInCall;

    Caller(int series) {
      dice = Soak.dice(series);
      insists = series == 0;
      setDaemon(true);
      setUncaughtExceptionHandler((thread, fault) -> faults.put("the test itself", fault));
    }

    /** Ends a wait by an interrupt, and the program if that does not help. */
    synchronized void watch() {
      long millis = (System.nanoTime() - since) / 1_000_000;
      if (isAlive() && millis > 2 * PATIENCE) {
        Thread.getAllStackTraces()
            .forEach((thread, stack) -> System.out.println(thread + " " + List.of(stack)));
        System.out.println(this + " hangs");
        Runtime.getRuntime().halt(1);
      } else if (isInCall && millis > (remaining.get() > 0 ? 0 : LEASH_MILLIS)) {
        interrupt();
      }
    }

    private synchronized void setInCall(boolean inCall) {
      since = System.nanoTime();
      isInCall = inCall;
      Thread.interrupted();
    }

    @Override
    public void run() {
      for (int left; (left = remaining.getAndDecrement()) > 0; ) {
        if (left % CALLS_PER_SCENE == 0) {
          playScene().forEach(this::keep);
        }
        while (!attempt(calls.get(dice.nextInt(calls.size())))) {
          // There is nothing to call that one on yet.
        }
      }
      long end = System.currentTimeMillis() + 2 * PATIENCE;
      while (insists && !unproven().isEmpty() && System.currentTimeMillis() < end) {
        insist();
      }
    }

    /** Tries what has never succeeded, on objects that no other call has spoilt. */
    private void insist() {
      List<Object> scene = playScene();
      stock = new Stock(Misuse.this.stock, scene, dice);
      // That can use up an object, such as a claim, which another call needs.
      if (dice.nextBoolean()) {
        makeWhatIsLacking();
      }
      List<Executable> wanted = new ArrayList<>(unproven());
      Collections.shuffle(wanted, dice);
      for (Executable call : wanted) {
        for (int tries = 0; tries < TRIES_PER_SCENE && !succeeded.contains(call); tries++) {
          attempt(call);
        }
      }
      Stream.concat(scene.stream(), stock.everything())
          .filter(AutoCloseable.class::isInstance)
          .distinct()
          .forEach(this::close);
    }

    private void makeWhatIsLacking() {
      for (Executable call : calls) {
        Class<?> made = call instanceof Method it ? it.getReturnType() : call.getDeclaringClass();
        if (Stock.isApi(made) && stock.any(made, dice) == null) {
          attempt(call);
        }
      }
    }

    private boolean attempt(Executable call) {
      boolean hasTarget = call instanceof Method && !Modifier.isStatic(call.getModifiers());
      Object target = hasTarget ? stock.any(call.getDeclaringClass(), dice) : call;
      if (target != null) {
        check(call, target);
      }
      return target != null;
    }

    private List<Object> playScene() {
      List<Object> made = new ArrayList<>();
      since = System.nanoTime();
      try {
        Scenes.play(device, dice, made);
      } catch (Exception failure) {
        // Its workers' timeout is short, and a loaded machine may miss it.
        if (!(failure instanceof VerbsException || failure.getCause() instanceof VerbsException)) {
          faults.put("a scene", failure);
        }
      }
      return made;
    }

    private void keep(Object made) {
      // A few are left to the collector, but not those that have threads.
      if (made != null
          && stock.add(made, dice) instanceof AutoCloseable old
          && (dice.nextInt(16) > 0 || old instanceof Worker || old instanceof RdmaEndpointGroup)) {
        close(old);
      }
    }

    private void close(Object resource) {
      try {
        check(AutoCloseable.class.getMethod("close"), resource);
      } catch (NoSuchMethodException impossible) {
        throw new AssertionError(impossible);
      }
    }

    private void check(Executable call, Object target) {
      String name = call.getName();
      Object[] arguments =
          Stream.of(call.getGenericParameterTypes())
              .map(type -> stock.argument(type, name, dice))
              .toArray();
      boolean wasClosed = closed.contains(target);
      Object result = null;
      setInCall(true);
      try {
        result = invoke(call, target, arguments);
        if (wasClosed && call.getExceptionTypes().length > 0 && !name.matches(WORKS_WHEN_CLOSED)) {
          faults.put(call.toString(), new AssertionError("it works on a closed object"));
        } else if (name.equals("close")) {
          closed.add(target);
        }
        succeeded.add(call);
        use(result);
      } catch (InvocationTargetException failed) {
        refused.addAndGet(remaining.get() > 0 ? 1 : 0);
        result = failed.getCause();
        if (!isDocumented(failed.getCause())) {
          faults.put(call.toString(), failed.getCause());
        }
      } catch (ReflectiveOperationException impossible) {
        throw new AssertionError(impossible);
      } finally {
        setInCall(false);
      }
      keep(result);
    }
  }

  private static Object invoke(Executable call, Object target, Object[] arguments)
      throws ReflectiveOperationException {
    if (call instanceof Constructor<?> constructor) {
      return constructor.newInstance(arguments);
    }
    // Racing executions of one prepared call may swap their outcomes. Its setters do race them.
    synchronized (call.getName().startsWith("execute") ? target : arguments) {
      return ((Method) call).invoke(target, arguments);
    }
  }

  private static void use(Object result) {
    if (result instanceof ByteBuffer window && window.hasRemaining() && !window.isReadOnly()) {
      window.put(window.limit() - 1, window.get(0));
    } else if (result instanceof Stream<?> windows) {
      windows.limit(3).forEach(Object::toString);
    }
  }
}
