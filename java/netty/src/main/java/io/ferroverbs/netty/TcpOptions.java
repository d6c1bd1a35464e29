package io.ferroverbs.netty;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.Proxy;
import java.net.ServerSocket;
import java.net.Socket;

/**
 * Sockets that only remember their options, for Netty's own configurations to work on. Programs set
 * TCP's options whatever the transport, and expect to read them back.
 */
final class TcpOptions {
  /** What is reported until a size is set. */
  private static final int BUFFER_SIZE = 1 << 20;

  private TcpOptions() {}

  static ServerSocket forServer() {
    try {
      return new Server();
    } catch (IOException undeclared) {
      throw new UncheckedIOException(undeclared);
    }
  }

  static final class Client extends Socket {
    private volatile boolean noDelay = true;
    private volatile boolean keepAlive;
    private volatile boolean reuseAddress;
    private volatile int linger = -1;
    private volatile int trafficClass;
    private volatile int sendBufferSize = BUFFER_SIZE;
    private volatile int receiveBufferSize = BUFFER_SIZE;

    Client() {
      super(Proxy.NO_PROXY);
    }

    @Override
    public boolean getTcpNoDelay() {
      return noDelay;
    }

    @Override
    public void setTcpNoDelay(boolean value) {
      noDelay = value;
    }

    @Override
    public boolean getKeepAlive() {
      return keepAlive;
    }

    @Override
    public void setKeepAlive(boolean value) {
      keepAlive = value;
    }

    @Override
    public boolean getReuseAddress() {
      return reuseAddress;
    }

    @Override
    public void setReuseAddress(boolean value) {
      reuseAddress = value;
    }

    @Override
    public int getTrafficClass() {
      return trafficClass;
    }

    @Override
    public void setTrafficClass(int value) {
      trafficClass = value;
    }

    @Override
    public int getSendBufferSize() {
      return sendBufferSize;
    }

    @Override
    public void setSendBufferSize(int value) {
      sendBufferSize = value;
    }

    @Override
    public int getReceiveBufferSize() {
      return receiveBufferSize;
    }

    @Override
    public void setReceiveBufferSize(int value) {
      receiveBufferSize = value;
    }

    @Override
    public int getSoLinger() {
      return linger;
    }

    @Override
    public void setSoLinger(boolean isOn, int seconds) {
      linger = isOn ? seconds : -1;
    }
  }

  private static final class Server extends ServerSocket {
    private volatile boolean reuseAddress = true;
    private volatile int receiveBufferSize = BUFFER_SIZE;

    Server() throws IOException {}

    @Override
    public boolean getReuseAddress() {
      return reuseAddress;
    }

    @Override
    public void setReuseAddress(boolean value) {
      reuseAddress = value;
    }

    @Override
    public int getReceiveBufferSize() {
      return receiveBufferSize;
    }

    @Override
    public void setReceiveBufferSize(int value) {
      receiveBufferSize = value;
    }
  }
}
