package io.ferroverbs.spark;

import java.net.InetSocketAddress;

/**
 * How to reach an executor's server.
 *
 * @param token random, so that a port that has passed to another executor or application gives no
 *     block
 */
record Contact(InetSocketAddress address, long token) {}
