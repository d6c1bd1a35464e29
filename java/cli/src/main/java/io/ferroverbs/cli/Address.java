package io.ferroverbs.cli;

import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.UnknownHostException;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/** A host, and a port or null. */
record Address(String host, Integer port) {
  static final int HIGHEST_PORT = 65_535;

  /** With two colons and no brackets, all of it is an IPv6 address. */
  private static final Pattern FORMS =
      Pattern.compile(
          "(?<host>[\\w.-]+|\\[[\\w:.%-]+])(?::(?<port>\\d{1,5}))?"
              + "|(?<six>\\p{XDigit}*:\\p{XDigit}*:[\\w:.%-]*)");

  static Address parse(String text) {
    Matcher parts = FORMS.matcher(text.strip());
    // Java would take a bare number for an IPv4 address.
    if (parts.matches() && !Habits.AMOUNT.matcher(text.strip()).matches()) {
      String host = parts.group(parts.group("six") == null ? "host" : "six");
      Integer port = parts.group("port") == null ? null : Integer.valueOf(parts.group("port"));
      if (port == null || port <= HIGHEST_PORT) {
        return new Address(host, port);
      }
    }
    throw Quantities.mistake(text, "an address such as node1, 10.0.0.1:7471 or [::1]:7471");
  }

  InetSocketAddress resolve(int defaultPort) throws IOException {
    return resolve(defaultPort, InetAddress.class);
  }

  /** Takes the host's first address of that family. */
  InetSocketAddress resolve(int defaultPort, Class<? extends InetAddress> family)
      throws IOException {
    try {
      InetAddress address =
          Stream.of(InetAddress.getAllByName(host))
              .filter(family::isInstance)
              .findFirst()
              .orElseThrow(
                  () ->
                      new IOException(
                          host + " has no address of the family that -4 or -6 asks for"));
      return new InetSocketAddress(address, port == null ? defaultPort : port);
    } catch (UnknownHostException unknown) {
      throw new IOException("the host is unknown: " + unknown.getMessage(), unknown);
    }
  }

  /** Gives the form that {@link #parse} reads. */
  static String format(SocketAddress address) {
    InetSocketAddress socket = (InetSocketAddress) address;
    String host = socket.getAddress().getHostAddress();
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + socket.getPort();
  }
}
