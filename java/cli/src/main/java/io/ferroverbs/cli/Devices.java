package io.ferroverbs.cli;

import com.ibm.net.rdma.jverbs.verbs.VerbsContext;
import java.io.IOException;
import picocli.CommandLine.Command;

@Command(
    name = "devices",
    description = "Lists devices, with their ports, addresses and capabilities.")
final class Devices extends Subcommand {
  @Override
  boolean run() throws IOException {
    boolean allOpened = true;
    for (String name : deviceNames()) {
      try {
        print(Device.describe(VerbsContext.open(name)));
      } catch (IOException failure) {
        report(new IOException(name + ": " + failure.getMessage(), failure));
        allOpened = false;
      }
    }
    return allOpened;
  }
}
