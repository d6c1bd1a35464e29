package io.ferroverbs.spark;

import java.util.List;
import java.util.Optional;
import org.apache.spark.SparkConf;

/** The reasons for which the plugin stays off. */
final class Obstacles {
  private static final List<String> WIRE_ENCRYPTION =
      List.of(
          "spark.network.crypto.enabled",
          "spark.authenticate.enableSaslEncryption",
          "spark.network.sasl.serverAlwaysEncrypt",
          "spark.ssl.rpc.enabled");
  private static final String SHUFFLE_SERVICE = "spark.shuffle.service.enabled";

  private Obstacles() {}

  /** Spark allows spaces around these, though its getter for programs does not. */
  private static boolean isSet(SparkConf conf, String key) {
    return Boolean.parseBoolean(conf.get(key, "").strip());
  }

  static Optional<String> find(SparkConf conf, String sparkVersion) {
    for (String key : WIRE_ENCRYPTION) {
      if (isSet(conf, key)) {
        return Optional.of(key + " is set, and RDMA would carry the blocks unencrypted");
      }
    }
    if (isSet(conf, SHUFFLE_SERVICE)) {
      return Optional.of(SHUFFLE_SERVICE + " is set, so blocks do not come from executors");
    } else if (!sparkVersion.matches("(3\\.5|4)\\..*")) {
      return Optional.of("it is made for Spark 3.5 and 4, and this is " + sparkVersion);
    }
    try {
      Internals.check();
      return Optional.empty();
    } catch (ReflectiveOperationException | LinkageError | RuntimeException difference) {
      return Optional.of("the internals of Spark " + sparkVersion + " differ: " + difference);
    }
  }
}
