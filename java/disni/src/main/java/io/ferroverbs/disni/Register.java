package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvMr;
import com.ibm.disni.verbs.SVCRegMr;
import com.ibm.net.rdma.jverbs.verbs.MemoryRegion;
import java.io.IOException;

/** Registers memory, anew at each execution. */
final class Register extends SVCRegMr {
  private final Failures.Call<MemoryRegion> registration;
  private Region region;
  private boolean isFreed;

  Register(Failures.Call<MemoryRegion> registration) {
    this.registration = registration;
  }

  @Override
  public SVCRegMr execute() throws IOException {
    region = new Region(Failures.checked("register memory", registration));
    return this;
  }

  @Override
  public IbvMr getMr() {
    return region;
  }

  @Override
  public boolean isValid() {
    return !isFreed;
  }

  @Override
  public SVCRegMr free() {
    isFreed = true;
    return this;
  }
}
