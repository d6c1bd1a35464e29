package io.ferroverbs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeoutException;
import org.apache.spark.api.plugin.PluginContext;
import org.junit.jupiter.api.Test;

/** How executors find each other, through a driver that the test plays. */
class DirectoryTest {
  private final List<String> log = new ArrayList<>();
  private final Registry registry = new Registry(log::add);
  private int questions;
  private boolean isDriverSilent;

  private Directory of(String executor) {
    InvocationHandler context =
        (proxy, method, arguments) -> {
          questions += method.getName().equals("ask") ? 1 : 0;
          if (arguments == null) {
            return executor;
          } else if (isDriverSilent) {
            throw new TimeoutException();
          }
          return registry.answer((String[]) arguments[0]);
        };
    Class<?>[] types = {PluginContext.class};
    return new Directory(
        (PluginContext) Proxy.newProxyInstance(getClass().getClassLoader(), types, context));
  }

  private static Contact contact(int executor) {
    return new Contact(new InetSocketAddress("::1", 1000 + executor), -executor);
  }

  @Test
  void oneQuestionBringsAllWhoHaveJoined() throws Exception {
    for (int executor = 0; executor < 2000; executor++) {
      of("" + executor).join(contact(executor));
    }
    of("off").joinWithoutServer();
    registry.remove("0");
    Directory own = of("1");
    for (int executor = 1; executor < 2000; executor++) {
      assertEquals(contact(executor), own.find("" + executor));
    }
    assertThrows(IOException.class, () -> own.find("off"));
    assertEquals(1, questions);
    assertThrows(IOException.class, () -> own.find("0"));
    of("late").join(contact(7));
    assertEquals(contact(7), own.find("late"));
  }

  @Test
  void aSilentDriverIsNotWaitedForAgainAtOnce() {
    isDriverSilent = true;
    Directory own = of("1");
    assertThrows(IOException.class, () -> own.find("2"));
    assertThrows(IOException.class, () -> own.find("3"));
    assertEquals(1, questions);
  }

  @Test
  void theDriverLogsEachKindOfTroubleOnce() {
    of("1").warn("has trouble", new Exception("a cause"));
    of("2").warn("has trouble", new Exception("another"));
    assertEquals(List.of("executor 1 has trouble: java.lang.Exception: a cause"), log);
  }
}
