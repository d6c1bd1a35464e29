/**
 * Ordered byte streams on any device, used as socket channels are. Start with {@link
 * io.ferroverbs.stream.StreamListener} and {@link io.ferroverbs.stream.StreamChannel}.
 *
 * <p>Failures are a socket's exceptions, each with a {@link
 * com.ibm.net.rdma.jverbs.verbs.VerbsException} as its cause. An interrupt closes nothing: it ends
 * a wait with an {@link java.io.InterruptedIOException}, and leaves the thread's flag set.
 */
package io.ferroverbs.stream;
