package io.ferroverbs.transfer;

import io.ferroverbs.internal.Abi;

/** When a send is done. */
public enum SendMode {
  /** Once its memory can be used again. Above 64 KiB, that is once a receive has taken it. */
  STANDARD(Abi.MODE_STANDARD),
  /** Once a receive has matched it. */
  SYNCHRONOUS(Abi.MODE_SYNCHRONOUS),
  /** At once, as it is copied into the space that {@link Worker#attachSendSpace} set aside. */
  BUFFERED(Abi.MODE_BUFFERED);

  final int code;

  SendMode(int code) {
    this.code = code;
  }
}
