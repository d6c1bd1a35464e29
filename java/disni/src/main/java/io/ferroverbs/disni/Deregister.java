package io.ferroverbs.disni;

import com.ibm.disni.verbs.SVCDeregMr;
import java.io.IOException;

/** Deregisters a region. */
final class Deregister extends SVCDeregMr {
  private final Region region;
  private boolean isFreed;

  Deregister(Region region) {
    this.region = region;
  }

  @Override
  public SVCDeregMr execute() throws IOException {
    Failures.destroy("the memory region", region.isOpen(), region::close);
    return this;
  }

  @Override
  public boolean isValid() {
    return !isFreed;
  }

  @Override
  public SVCDeregMr free() {
    isFreed = true;
    return this;
  }
}
