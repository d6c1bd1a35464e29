package io.ferroverbs.internal;

import java.net.Inet6Address;
import java.net.InetSocketAddress;
import java.net.SocketAddress;

/** Socket addresses as the text in which they cross to native code. */
public final class Addresses {
  private Addresses() {}

  public static String format(String what, SocketAddress address) {
    if (!(Checks.given(what, address) instanceof InetSocketAddress socket)) {
      throw new IllegalArgumentException(what + " is " + address + ", which is not an IP address");
    }
    if (socket.isUnresolved()) {
      throw new IllegalArgumentException(
          what + " names the unknown host " + socket.getHostString());
    }
    String host = socket.getAddress().getHostAddress();
    if (socket.getAddress() instanceof Inet6Address six) {
      // Native code takes a scope by its number only.
      host = "[" + host.split("%")[0] + "%" + six.getScopeId() + "]";
    }
    return host + ":" + socket.getPort();
  }

  /** Null stays null. The host is a literal, so nothing is looked up. */
  public static InetSocketAddress parse(String text) {
    if (text == null) {
      return null;
    }
    int colon = text.lastIndexOf(':');
    return new InetSocketAddress(
        text.substring(0, colon), Integer.parseInt(text.substring(colon + 1)));
  }
}
