/**
 * Connections that set themselves up, somewhat like sockets.
 *
 * <p>A group makes endpoints and server endpoints. In an {@link
 * com.ibm.net.rdma.jverbs.endpoints.RdmaActiveEndpointGroup} the group's threads deliver
 * completions; in an {@link com.ibm.net.rdma.jverbs.endpoints.RdmaPassiveEndpointGroup} the program
 * polls.
 */
package com.ibm.net.rdma.jverbs.endpoints;
