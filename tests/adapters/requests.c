/* Posts and polls as a vendor's driver does. The software driver sees a queue and a place in it as each id. */
#include "strict.h"

enum { MOST_COPIED_IN_POLL = 32, FUSED_SEND_BYTES = 16 };

static struct ibv_sge empty_element;

static bool is_full(const struct queue *queue) { return queue->requests[queue->posted % queue->depth].is_open; }

static uint64_t next_id(const struct queue *queue) { return (uint64_t)queue->serial << 32 | queue->posted; }

static void note(struct queue *queue, uint64_t id, enum ibv_wr_opcode opcode, const struct ibv_sge *elements, int count) {
  queue->requests[queue->posted++ % queue->depth] =
      (struct request){.id = id, .is_open = true, .opcode = opcode, .first = count ? *elements : empty_element};
}

static int refusal_of_late_post(struct ibv_qp *queue_pair) {
  int refusal = profile_of(queue_pair->context)->late_post;
  struct ibv_qp_attr found;
  struct ibv_qp_init_attr created;
  return refusal && !ibv_query_qp(queue_pair, &found, IBV_QP_STATE, &created) && found.qp_state > IBV_QPS_RTS ? refusal : 0;
}

static int refusal_of_send(const struct profile *profile, const struct resource *resource, const struct ibv_send_wr *request) {
  uint64_t length = 0;
  for (int index = 0; index < request->num_sge; index++) length += request->sg_list[index].length;
  unsigned needs = request->opcode == IBV_WR_SEND_WITH_IMM         ? SEND_IMMEDIATE
                   : request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM ? WRITE_IMMEDIATE
                   : request->opcode > IBV_WR_RDMA_READ            ? ATOMICS
                                                                   : 0;
  if (needs & ~profile->rules || (unsigned)request->num_sge > resource->cap.max_send_sge) return EINVAL;
  if (request->opcode == IBV_WR_RDMA_READ && (unsigned)request->num_sge > profile->read_elements) return EINVAL;
  if (request->send_flags & IBV_SEND_INLINE && length > resource->cap.max_inline_data) return EINVAL;
  if (profile->rules & DATAGRAMS_ONLY && !(request->send_flags & IBV_SEND_SIGNALED)) return EINVAL;
  return is_full(&resource->sends) ? ENOMEM : 0;
}

static void check_empty_list(const struct profile *profile, const struct ibv_sge *elements, bool is_read) {
  bool is_used = profile->rules & USES_ELEMENT_OF_EMPTY_LIST ? elements != NULL : is_read && profile->rules & EMPTY_READ_NEEDS_ELEMENT;
  if (is_used && (!elements || elements->length || elements->addr))
    undefined(profile, "the driver uses the first element of an empty list, and that is not zeroed");
}

static void check_fusion(const struct profile *profile, const struct ibv_send_wr *write) {
  const struct ibv_send_wr *send = write->next;
  if (!(profile->rules & FUSES_WRITE_AND_SEND) || !send || send->next || write->opcode != IBV_WR_RDMA_WRITE) return;
  if (!write->sg_list || (send->opcode == IBV_WR_SEND && !send->sg_list))
    undefined(profile, "the driver reads the first elements of a write and a send, even of empty ones");
  if (send->opcode == IBV_WR_SEND && send->sg_list->length == FUSED_SEND_BYTES &&
      (write->send_flags | send->send_flags) & (IBV_SEND_FENCE | IBV_SEND_SOLICITED | IBV_SEND_INLINE))
    undefined(profile, "the driver fuses a write with a send of 16 bytes, and drops their flags");
}

/* Makes up for what Soft-iWARP lacks, or forgives. `sink` and `send` are room for more of the request. */
static void adapt_to_soft_iwarp(struct ibv_qp *queue_pair, struct ibv_send_wr *request, struct ibv_sge *sink,
                                struct ibv_send_wr *send) {
  if (request->opcode == IBV_WR_RDMA_READ) {
    *sink = request->num_sge ? *request->sg_list : empty_element;
    struct resource *region = region_with(queue_pair->pd, sink->lkey);
    if (profile_of(queue_pair->context)->rules & SINK_NEEDS_REMOTE_WRITE && region && !(region->access & IBV_ACCESS_REMOTE_WRITE))
      sink->lkey = ~sink->lkey;
    request->sg_list = sink;
    request->num_sge = 1;
    return;
  }
  /* Adapters complete requests in order. */
  request->send_flags |= IBV_SEND_FENCE;
  if (request->opcode != IBV_WR_RDMA_WRITE) send_immediate(resource_of(queue_pair), request);
  if (request->opcode == IBV_WR_SEND_WITH_IMM) request->opcode = IBV_WR_SEND;
  if (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    *send = (struct ibv_send_wr){.wr_id = request->wr_id, .opcode = IBV_WR_SEND, .send_flags = request->send_flags & ~IBV_SEND_INLINE};
    request->opcode = IBV_WR_RDMA_WRITE;
    request->send_flags &= ~(IBV_SEND_SIGNALED | IBV_SEND_SOLICITED);
    request->next = send;
  }
}

static int post_send(struct ibv_qp *queue_pair, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  const struct adapter *adapter = adapter_of(queue_pair->context);
  int error = planned_failure("ibv_post_send") ?: refusal_of_late_post(queue_pair);
  check_fusion(adapter->profile, request);
  LOCKED;
  struct resource *resource = resource_of(queue_pair);
  for (; request; request = request->next) {
    if (error || (error = refusal_of_send(adapter->profile, resource, request))) return *refused = request, error;
    if (!request->num_sge && (request->opcode == IBV_WR_RDMA_WRITE || request->opcode == IBV_WR_RDMA_READ))
      check_empty_list(adapter->profile, request->sg_list, request->opcode == IBV_WR_RDMA_READ);
    struct ibv_send_wr copy = *request, send, *stopped = NULL;
    struct ibv_sge sink;
    copy.wr_id = next_id(&resource->sends);
    copy.next = NULL;
    if (is_iwarp(adapter->profile)) adapt_to_soft_iwarp(queue_pair, &copy, &sink, &send);
    /* Any other error is that of the software driver's doorbell. */
    int answer = adapter->ops.post_send(queue_pair, &copy, &stopped);
    if (stopped) return *refused = request, answer ?: ENOMEM;
    note(&resource->sends, request->wr_id, request->opcode, request->sg_list, request->num_sge);
  }
  return 0;
}

/* One of the two queues is given. */
static int post_receives(struct ibv_qp *queue_pair, struct ibv_srq *shared, struct ibv_recv_wr *request,
                         struct ibv_recv_wr **refused) {
  const struct adapter *adapter = adapter_of(shared ? shared->context : queue_pair->context);
  const struct profile *profile = adapter->profile;
  int error = planned_failure("ibv_post_recv") ?: shared ? 0 : refusal_of_late_post(queue_pair);
  LOCKED;
  struct resource *resource = resource_of(shared ? (void *)shared : (void *)queue_pair);
  if (shared && profile->rules & FULL_SHARED_QUEUE_NAMES_NO_REQUEST && is_full(&resource->receives)) return -ENOMEM;
  for (; request; request = request->next) {
    if (!error) error = (unsigned)request->num_sge > resource->cap.max_recv_sge ? EINVAL : is_full(&resource->receives) ? ENOMEM : 0;
    if (error) return *refused = request, error;
    if (!request->num_sge) check_empty_list(profile, request->sg_list, false);
    for (int index = 0; shared && index < request->num_sge; index++)
      if (profile->rules & EMPTY_SHARED_ELEMENT_IS_2_GIB && !request->sg_list[index].length)
        undefined(profile, "an empty element in a shared receive queue stands for 2 GiB");
    struct ibv_recv_wr copy = {.wr_id = next_id(&resource->receives), .sg_list = request->sg_list, .num_sge = request->num_sge}, *stopped;
    /* Soft-iWARP refuses a receive with no element. */
    if (!copy.num_sge && is_iwarp(profile)) copy.sg_list = &empty_element, copy.num_sge = 1;
    error = shared ? adapter->ops.post_srq_recv(shared, &copy, &stopped) : adapter->ops.post_recv(queue_pair, &copy, &stopped);
    if (error) return *refused = request, error;
    note(&resource->receives, request->wr_id, 0, request->sg_list, request->num_sge);
  }
  /* Soft-RoCE flushes a late receive only when it is failed again. */
  if (!shared && !is_iwarp(profile) && (resource->has_failed || queue_pair->state == IBV_QPS_ERR))
    REAL(ibv_modify_qp)(queue_pair, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
  return 0;
}

static int post_recv(struct ibv_qp *queue_pair, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
  return post_receives(queue_pair, NULL, request, refused);
}

static int post_srq_recv(struct ibv_srq *shared, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
  return post_receives(NULL, shared, request, refused);
}

/* The bytes are in place already, so it only goes through the motions, with no look at any key. */
static void copy_in_poll(const struct ibv_sge *into, uint32_t length) {
  volatile char *bytes = (volatile char *)(uintptr_t)into->addr;
  for (uint32_t index = 0; index < MIN(length, into->length); index++) bytes[index] = bytes[index];
}

/* Returns whether it is to be shown. Drivers drop the completions of a queue pair that is destroyed. */
static bool translate(struct ibv_cq *completions, struct ibv_wc *completion) {
  const struct profile *profile = profile_of(completions->context);
  struct resource *queue_pair = queue_pair_numbered(completions->context, completion->qp_num);
  struct queue *queue = queue_with(completion->wr_id >> 32);
  uint32_t place = completion->wr_id;
  struct request *request = queue ? &queue->requests[place % queue->depth] : NULL;
  if (!request || !request->is_open) return false;
  request->is_open = false;
  for (; queue->is_send && (int32_t)(place - queue->retired) >= 0; queue->retired++)
    queue->requests[queue->retired % queue->depth].is_open = false;
  if (!queue_pair) return false;

  completion->wr_id = request->id;
  if (completion->status != IBV_WC_SUCCESS) {
    if (profile->rules & FAILURE_HAS_NO_OPCODE) completion->opcode = IBV_WC_BIND_MW;
    if (profile->rules & POLL_STOPS_SHORT && !queue_pair->has_failed) resource_of(completions)->short_polls += 2;
    queue_pair->has_failed = true;
  } else if (queue->is_send) {
    if (request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) completion->opcode = IBV_WC_RDMA_WRITE;
  } else {
    if (is_iwarp(profile)) receive_immediate(queue_pair, completion);
    if (queue_pair->copies_in_poll && completion->opcode == IBV_WC_RECV && completion->byte_len <= MOST_COPIED_IN_POLL)
      copy_in_poll(&request->first, completion->byte_len);
  }
  return true;
}

static int poll_cq(struct ibv_cq *completions, int most, struct ibv_wc *into) {
  if (planned_failure("ibv_poll_cq")) return -1;
  const struct adapter *adapter = adapter_of(completions->context);
  LOCKED;
  struct resource *resource = resource_of(completions);
  int count = 0, polled = 0;
  while (count < most) {
    if (resource->short_polls) return resource->short_polls--, count;
    if ((polled = adapter->ops.poll_cq(completions, 1, &into[count])) < 1) break;
    count += translate(completions, &into[count]);
  }
  return count ?: MIN(polled, 0);
}

const struct ibv_context_ops strict_ops = {
    .post_send = post_send, .post_recv = post_recv, .post_srq_recv = post_srq_recv, .poll_cq = poll_cq};
