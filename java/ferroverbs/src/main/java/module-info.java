/** RDMA for the JVM, with the API of jVerbs, on adapters and on embedded devices. */
module io.ferroverbs {
  exports com.ibm.net.rdma.jverbs.cm;
  exports com.ibm.net.rdma.jverbs.endpoints;
  exports com.ibm.net.rdma.jverbs.verbs;
  exports io.ferroverbs;
  exports io.ferroverbs.stream;
  exports io.ferroverbs.transfer;
}
