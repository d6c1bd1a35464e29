/**
 * Put and get with completion, tagged messages and sieved layouts, on any device. Start with {@link
 * io.ferroverbs.transfer.Worker}.
 *
 * <p>A call that is given a timeout returns null or false when that runs out, and with {@link
 * java.time.Duration#ZERO} it looks once. An interrupt ends a wait with an {@link
 * java.io.InterruptedIOException}, and leaves the thread's flag set.
 */
package io.ferroverbs.transfer;
