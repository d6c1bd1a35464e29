package io.ferroverbs.spark;

import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.storage.BlockId;
import org.apache.spark.storage.BlockManager;

/**
 * Puts our client in the place of Spark's. No supported interface moves blocks, so this sets a
 * private field, which every shuffle reader asks the block manager for.
 */
final class Hook {
  private Hook() {}

  /** Throws if this Spark is not built as we expect. */
  static void check() throws ReflectiveOperationException {
    field();
    BlockManager.class.getMethod("getLocalBlockData", BlockId.class);
    requireOverridden(BlockStoreClient.class);
  }

  /** A method that our client inherited would run on fields that nobody has set. */
  static void requireOverridden(Class<?> sparks) throws NoSuchMethodException {
    for (Method method : sparks.getDeclaredMethods()) {
      if (Modifier.isPublic(method.getModifiers()) && !Modifier.isStatic(method.getModifiers())) {
        ShuffleClient.class.getDeclaredMethod(method.getName(), method.getParameterTypes());
      }
    }
  }

  static void install(BlockManager blocks, BlockStoreClient client)
      throws ReflectiveOperationException {
    field().set(blocks, client);
    if (blocks.blockStoreClient() != client) {
      throw new IllegalAccessException("the block manager has kept its own client");
    }
  }

  private static Field field() throws NoSuchFieldException {
    Field field = BlockManager.class.getDeclaredField("blockStoreClient");
    if (field.getType() != BlockStoreClient.class) {
      throw new NoSuchFieldException(field + " has another type");
    }
    field.setAccessible(true);
    return field;
  }
}
