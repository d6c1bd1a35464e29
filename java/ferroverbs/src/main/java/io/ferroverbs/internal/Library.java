package io.ferroverbs.internal;

import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.InvalidPathException;
import java.nio.file.Path;
import java.util.Locale;

/** Loads the native library from the jar, and passes the system properties on to it. */
public final class Library {
  private static final String DIRECTORY_PROPERTY = "ferroverbs.tmpdir";
  private static final String FOLDER_REMEDY =
      "Name a folder that is writable and not mounted noexec in -D" + DIRECTORY_PROPERTY;
  private static final String[] SETTINGS = Abi.SETTINGS.split(" ");

  private static volatile boolean loaded;

  private Library() {}

  /** Must precede the first native call of anything that a program can start from. */
  public static synchronized void require() throws VerbsException {
    if (!loaded) {
      load();
      rehearseFailure();
      loaded = true;
    }
    Reaper.rouse();
    for (String name : SETTINGS) {
      NativeRuntime.configure(name, System.getProperty("ferroverbs." + name, ""));
    }
  }

  /** For values that are made in static initialisers, and depend on no setting. */
  public static void requireUnchecked() {
    try {
      if (!loaded) {
        require();
      }
    } catch (VerbsException failure) {
      throw new UncheckedIOException(failure);
    }
  }

  private static void load() throws VerbsException {
    // In pieces, so that a tool that renames packages leaves it alone.
    String home = String.join(".", "io", "ferroverbs", "internal");
    if (!Library.class.getPackageName().equals(home)) {
      throw failure(
          VerbsException.Kind.UNSUPPORTED,
          "its classes were moved to " + Library.class.getPackageName() + ", where it cannot bind",
          "Shade without relocating " + home);
    }
    String platform =
        System.getProperty("os.name").toLowerCase(Locale.ROOT)
            + "-"
            + System.getProperty("os.arch");
    String chosen = System.getProperty(DIRECTORY_PROPERTY, "").strip();
    String directory = chosen.isEmpty() ? System.getProperty("java.io.tmpdir") : chosen;
    InputStream bundled =
        Library.class.getResourceAsStream("/META-INF/native/" + platform + "/libferroverbs_jni.so");
    if (bundled == null) {
      throw failure(
          VerbsException.Kind.UNSUPPORTED,
          "the jar has no native library for " + platform,
          "Run on Linux, with the published jar on x86-64 or aarch64, or with one built on this"
              + " machine. A shaded jar must keep META-INF/native");
    }
    try (bundled) {
      loadCopy(bundled, Path.of(directory));
    } catch (IOException | InvalidPathException cause) {
      throw failure("it cannot be unpacked in " + directory, cause, FOLDER_REMEDY);
    } catch (UnsatisfiedLinkError cause) {
      throw failure(
          "its copy in " + directory + " does not load",
          cause,
          FOLDER_REMEDY + ", on a system with glibc 2.28 or later");
    } catch (IllegalCallerException cause) {
      Module module = Library.class.getModule();
      throw failure(
          "the JVM denies it native access",
          cause,
          "Pass --enable-native-access=" + (module.isNamed() ? module.getName() : "ALL-UNNAMED"));
    }
    String version = NativeRuntime.start();
    if (!version.equals(Abi.VERSION)) {
      throw failure(
          VerbsException.Kind.UNSUPPORTED,
          "the classes are version " + Abi.VERSION + ", but the native library is " + version,
          "Keep one version of ferroverbs on the class path");
    }
  }

  /** Loads the classes of a failure, which may be impossible once descriptors have run out. */
  private static void rehearseFailure() throws VerbsException {
    try {
      NativeRuntime.configure("", "");
    } catch (IllegalArgumentException noSuchSetting) {
      // As intended.
    }
  }

  /** A name of its own lets any number of JVMs and class loaders do this at once. */
  @SuppressWarnings("restricted")
  private static void loadCopy(InputStream bundled, Path directory) throws IOException {
    Path copy = Files.createTempFile(directory, "libferroverbs", ".so");
    try {
      try (OutputStream out = Files.newOutputStream(copy)) {
        bundled.transferTo(out);
      }
      System.load(copy.toAbsolutePath().toString());
    } finally {
      Files.deleteIfExists(copy);
    }
  }

  private static VerbsException failure(String detail, Throwable cause, String remedy) {
    VerbsException failure = failure(VerbsException.Kind.SYSTEM, detail + ": " + cause, remedy);
    failure.initCause(cause);
    return failure;
  }

  private static VerbsException failure(VerbsException.Kind kind, String detail, String remedy) {
    return new VerbsException(kind, "load native library", Abi.EIO, detail, remedy);
  }
}
