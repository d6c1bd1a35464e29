package com.ibm.net.rdma.jverbs.verbs;

import io.ferroverbs.internal.Checks;
import java.util.LinkedList;

/** What every request has: an id, and the local memory that it sends or fills. */
public abstract class WorkRequest {
  private long id;
  private LinkedList<ScatterGatherElement> elements = new LinkedList<>();

  WorkRequest() {}

  /** Returns the id. */
  public long getWorkRequestId() {
    return id;
  }

  /** Sets the id, which comes back in the completion and need not be unique. */
  public void setWorkRequestId(long id) {
    this.id = id;
  }

  /** Returns the list of elements, to be changed in place. It starts empty. */
  public LinkedList<ScatterGatherElement> getSgeList() {
    return elements;
  }

  /** Uses this list of elements, without copying it. */
  public void setSgeList(LinkedList<ScatterGatherElement> list) {
    elements = Checks.given("the list of elements", list);
  }

  /** Returns one element. */
  public ScatterGatherElement getSge(int index) {
    return elements.get(Checks.within("the element's position", index, 0, elements.size() - 1));
  }

  /** Returns the number of elements. */
  public int getSgeCount() {
    return elements.size();
  }
}
