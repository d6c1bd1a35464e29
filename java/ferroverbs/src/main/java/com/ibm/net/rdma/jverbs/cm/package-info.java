/**
 * Sets connections up by IP address and port. Start at {@link
 * com.ibm.net.rdma.jverbs.cm.EventChannel}.
 *
 * <p>The rules of {@link com.ibm.net.rdma.jverbs.verbs} on threads, errors and timeouts hold here
 * too.
 */
package com.ibm.net.rdma.jverbs.cm;
