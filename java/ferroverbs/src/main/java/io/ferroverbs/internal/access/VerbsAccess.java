package io.ferroverbs.internal.access;

import static java.lang.invoke.MethodType.methodType;

import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import com.ibm.net.rdma.jverbs.verbs.ProtectionDomain;
import com.ibm.net.rdma.jverbs.verbs.QueuePair;
import com.ibm.net.rdma.jverbs.verbs.QueuePairInitAttribute;
import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import com.ibm.net.rdma.jverbs.verbs.VerbsException;
import io.ferroverbs.internal.Checks;
import io.ferroverbs.internal.Handle;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** What the packages above the verbs need of them, and which is not API. */
public final class VerbsAccess {
  private static final VarHandle DOMAIN_HANDLE;
  private static final VarHandle REGION_HANDLE;
  private static final MethodHandle NEW_DOMAIN;
  private static final MethodHandle NEW_QUEUE_PAIR;
  private static final MethodHandle SET_HOLDER;

  static {
    try {
      Class<?> domain = ProtectionDomain.class;
      MethodHandles.Lookup verbs = MethodHandles.privateLookupIn(domain, MethodHandles.lookup());
      DOMAIN_HANDLE = verbs.findVarHandle(domain, "handle", Handle.class);
      REGION_HANDLE = verbs.findVarHandle(MemoryRegion.class, "handle", Handle.class);
      NEW_DOMAIN =
          verbs.findConstructor(domain, methodType(void.class, VerbsContext.class, long.class));
      NEW_QUEUE_PAIR =
          verbs.findConstructor(
              QueuePair.class,
              methodType(void.class, domain, QueuePairInitAttribute.class, long.class));
      SET_HOLDER =
          verbs.findVirtual(QueuePair.class, "setHolder", methodType(void.class, Object.class));
    } catch (ReflectiveOperationException impossible) {
      throw new AssertionError(impossible);
    }
  }

  private VerbsAccess() {}

  public static Handle handle(ProtectionDomain domain) {
    return (Handle) DOMAIN_HANDLE.get(domain);
  }

  public static Handle handle(MemoryRegion region) {
    return (Handle) REGION_HANDLE.get(region);
  }

  /** Takes over a native domain's handle. */
  public static ProtectionDomain adoptDomain(VerbsContext device, long handle) {
    try {
      return (ProtectionDomain) NEW_DOMAIN.invokeExact(device, handle);
    } catch (Throwable thrown) {
      throw Checks.unchecked(thrown);
    }
  }

  public static QueuePair createQueuePair(
      ProtectionDomain domain, QueuePairInitAttribute attribute, long connection)
      throws VerbsException {
    try {
      return (QueuePair) NEW_QUEUE_PAIR.invokeExact(domain, attribute, connection);
    } catch (VerbsException refused) {
      throw refused;
    } catch (Throwable thrown) {
      throw Checks.unchecked(thrown);
    }
  }

  /** Keeps a connected queue pair and its {@code holder} from the collector. Null ends that. */
  public static void setHolder(QueuePair queuePair, Object holder) {
    try {
      SET_HOLDER.invokeExact(queuePair, holder);
    } catch (Throwable thrown) {
      throw Checks.unchecked(thrown);
    }
  }
}
