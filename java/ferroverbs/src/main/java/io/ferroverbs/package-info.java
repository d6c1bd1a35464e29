/**
 * The library as a whole. Programs start at {@link io.ferroverbs.transfer.Worker}, or for plain
 * verbs at {@link com.ibm.net.rdma.jverbs.cm.EventChannel}.
 */
package io.ferroverbs;
