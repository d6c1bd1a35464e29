package io.ferroverbs.spark;

import java.io.IOException;
import java.lang.reflect.Field;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.List;
import org.apache.spark.network.shuffle.BlockStoreClient;
import org.apache.spark.shuffle.IndexShuffleBlockResolver;
import org.apache.spark.storage.BlockManager;
import scala.Option;

/** What the plugin needs of Spark that no supported interface gives. */
final class Internals {
  private Internals() {}

  /** Throws if this Spark is not built as we expect. */
  static void check() throws ReflectiveOperationException {
    field();
    BlockManager.class.getMethod("migratableResolver");
    for (String method : List.of("getIndexFile", "getDataFile")) {
      IndexShuffleBlockResolver.class.getMethod(method, int.class, long.class, Option.class);
    }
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

  /** Another shuffle manager's files may have the same names, and another format. */
  static MapOutput.Paths locate(BlockManager blocks, MapOutput.Id id) throws IOException {
    if (!(blocks.migratableResolver() instanceof IndexShuffleBlockResolver files)
        || files.getClass() != IndexShuffleBlockResolver.class) {
      throw new IOException("the shuffle manager does not keep blocks as Spark's own does");
    }
    return new MapOutput.Paths(
        files.getIndexFile(id.shuffle(), id.map(), Option.empty()).toPath(),
        files.getDataFile(id.shuffle(), id.map(), Option.empty()).toPath());
  }

  /** Sets the private field that every shuffle reader gets its client from. */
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
