package com.ibm.disni.verbs.impl;

import com.ibm.disni.verbs.RdmaCm;
import com.ibm.disni.verbs.RdmaProvider;
import com.ibm.disni.verbs.RdmaVerbs;
import io.ferroverbs.Ferroverbs;
import io.ferroverbs.disni.ConnectionManager;
import io.ferroverbs.disni.Verbs;
import java.io.IOException;

/** The provider on ferroverbs, under the one name that DiSNI looks for. */
public final class RdmaProviderNat extends RdmaProvider {
  /** What the native library of DiSNI 2.1 reports. */
  private static final int VERSION = 32;

  private final RdmaCm connectionManager = new ConnectionManager();
  private final RdmaVerbs verbs = new Verbs();

  /** Loads the native library. */
  public RdmaProviderNat() throws IOException {
    Ferroverbs.ensureAvailable();
  }

  @Override
  public RdmaCm openCm() {
    return connectionManager;
  }

  @Override
  public RdmaVerbs openVerbs() {
    return verbs;
  }

  @Override
  public int getVersion() {
    return VERSION;
  }
}
