package io.ferroverbs.disni;

import com.ibm.disni.verbs.IbvRecvWR;
import com.ibm.disni.verbs.IbvSendWR;
import com.ibm.disni.verbs.IbvSge;
import com.ibm.net.rdma.jverbs.verbs.ReceiveWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.ScatterGatherElement;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest;
import com.ibm.net.rdma.jverbs.verbs.SendWorkRequest.Opcode;
import com.ibm.net.rdma.jverbs.verbs.WorkRequest;
import java.io.IOException;
import java.util.Iterator;
import java.util.List;

/** Copies DiSNI's work requests into ours. */
final class Requests {
  private Requests() {}

  static ReceiveWorkRequest toOurs(IbvRecvWR from) throws IOException {
    ReceiveWorkRequest to = new ReceiveWorkRequest();
    to.setWorkRequestId(from.getWr_id());
    copyElements(from.getSg_list(), from.getNum_sge(), to);
    return to;
  }

  static SendWorkRequest toOurs(IbvSendWR from) throws IOException {
    SendWorkRequest to = new SendWorkRequest();
    to.setWorkRequestId(from.getWr_id());
    copyElements(from.getSg_list(), from.getNum_sge(), to);
    Opcode opcode = opcode(from.getOpcode());
    to.setOpcode(opcode);
    to.setSendFlags(from.getSend_flags());
    to.setImmediateData(swapImmediate(from.getImm_data()));
    if (opcode == Opcode.IBV_WR_ATOMIC_CMP_AND_SWP
        || opcode == Opcode.IBV_WR_ATOMIC_FETCH_AND_ADD) {
      IbvSendWR.Atomic atomic = from.getAtomic();
      to.getRdma().setRemoteAddress(atomic.getRemote_addr());
      to.getRdma().setRemoteKey(atomic.getRkey());
      to.setCompareAdd(atomic.getCompare_add());
      to.setSwap(atomic.getSwap());
    } else {
      to.getRdma().setRemoteAddress(from.getRdma().getRemote_addr());
      to.getRdma().setRemoteKey(from.getRdma().getRkey());
    }
    return to;
  }

  /**
   * DiSNI's immediate data is C's field as it lies in memory, and ours the number that it stands
   * for in network order. Every platform that we run on is little-endian.
   */
  static int swapImmediate(int value) {
    return Integer.reverseBytes(value);
  }

  private static Opcode opcode(int number) throws IOException {
    return switch (number) {
      case IbvSendWR.IBV_WR_RDMA_WRITE -> Opcode.IBV_WR_RDMA_WRITE;
      case IbvSendWR.IBV_WR_RDMA_WRITE_WITH_IMM -> Opcode.IBV_WR_RDMA_WRITE_WITH_IMM;
      case IbvSendWR.IBV_WR_SEND -> Opcode.IBV_WR_SEND;
      case IbvSendWR.IBV_WR_SEND_WITH_IMM -> Opcode.IBV_WR_SEND_WITH_IMM;
      case IbvSendWR.IBV_WR_RDMA_READ -> Opcode.IBV_WR_RDMA_READ;
      case IbvSendWR.IBV_WR_ATOMIC_CMP_AND_SWP -> Opcode.IBV_WR_ATOMIC_CMP_AND_SWP;
      case IbvSendWR.IBV_WR_ATOMIC_FETCH_AND_ADD -> Opcode.IBV_WR_ATOMIC_FETCH_AND_ADD;
      default -> throw Failures.unsupported("prepare requests", "opcode " + number, null);
    };
  }

  /** As in C, the request's own count says how much of its list is used. */
  private static void copyElements(List<IbvSge> from, int count, WorkRequest to)
      throws IOException {
    List<IbvSge> listed = from == null ? List.of() : from;
    if (count < 0 || count > listed.size()) {
      throw Failures.badRequest("num_sge is " + count + ", with a list of " + listed.size());
    }
    Iterator<IbvSge> elements = listed.iterator();
    for (int index = 0; index < count; index++) {
      IbvSge next = elements.next();
      to.getSgeList()
          .add(new ScatterGatherElement(next.getAddr(), next.getLength(), next.getLkey()));
    }
  }
}
