/**
 * Devices, memory, queues and requests. Start at {@link
 * com.ibm.net.rdma.jverbs.verbs.VerbsContext}.
 *
 * <p>Resources may be shared between threads and closed in any order, at any time and more than
 * once. One that is forgotten is released once it is unreachable. Requests, attributes and prepared
 * calls belong to one thread at a time.
 *
 * <p>A bad argument raises {@link java.lang.IllegalArgumentException}, and any other failure a
 * {@link com.ibm.net.rdma.jverbs.verbs.VerbsException}. Timeouts are in milliseconds: zero does not
 * wait, and a negative one waits without limit. An interrupt ends a wait with {@link
 * java.io.InterruptedIOException}, and leaves the thread's interrupt status set.
 */
package com.ibm.net.rdma.jverbs.verbs;
