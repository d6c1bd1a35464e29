/* A libibverbs with one device, standin0, that completes every send at once and moves no bytes.
 * On it a benchmark sees the cost of a binding and nothing else. One thread may use it. */
#include <infiniband/verbs.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#undef ibv_query_port
#undef ibv_reg_mr

enum { DEPTH = 256 };

struct queue {
  struct ibv_cq cq;
  unsigned head, tail;
  struct { uint64_t id; uint32_t queue_pair; } entries[DEPTH];
};

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused) {
  struct queue *queue = (struct queue *)qp->send_cq;
  for (; request; request = request->next) {
    if (queue->head - queue->tail == DEPTH) {
      *refused = request;
      return ENOMEM;
    }
    if (request->send_flags & IBV_SEND_SIGNALED) {
      unsigned at = queue->head++ % DEPTH;
      queue->entries[at].id = request->wr_id;
      queue->entries[at].queue_pair = qp->qp_num;
    }
  }
  return 0;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused) {
  (void)qp;
  *refused = request;
  return EOPNOTSUPP;
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *into) {
  struct queue *queue = (struct queue *)cq;
  int count = 0;
  for (; count < most && queue->tail != queue->head; count++) {
    unsigned at = queue->tail++ % DEPTH;
    into[count].wr_id = queue->entries[at].id;
    into[count].status = IBV_WC_SUCCESS;
    into[count].opcode = IBV_WC_SEND;
    into[count].vendor_err = 0;
    into[count].byte_len = 0;
    into[count].qp_num = queue->entries[at].queue_pair;
    into[count].wc_flags = 0;
  }
  return count;
}

static struct ibv_device device = {.name = "standin0", .transport_type = IBV_TRANSPORT_IB};

struct ibv_device **ibv_get_device_list(int *count) {
  static struct ibv_device *list[] = {&device, NULL};
  if (count) *count = 1;
  return list;
}

void ibv_free_device_list(struct ibv_device **list) { (void)list; }

const char *ibv_get_device_name(struct ibv_device *named) { return named->name; }

struct ibv_context *ibv_open_device(struct ibv_device *opened) {
  static struct ibv_context context = {.ops = {.post_send = post_send, .post_recv = post_recv, .poll_cq = poll_cq}};
  context.device = opened;
  context.async_fd = eventfd(0, EFD_CLOEXEC);
  context.num_comp_vectors = 1;
  return &context;
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *into) {
  (void)context;
  *into = (struct ibv_device_attr){.max_mr_size = UINT32_MAX, .max_qp = 1, .max_qp_wr = DEPTH, .max_sge = 4,
                                   .max_cqe = DEPTH, .max_qp_rd_atom = 16, .max_qp_init_rd_atom = 16,
                                   .phys_port_cnt = 1};
  return 0;
}

int ibv_query_port(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *into) {
  (void)context, (void)port;
  struct ibv_port_attr *attributes = (struct ibv_port_attr *)into;
  attributes->state = IBV_PORT_ACTIVE;
  attributes->max_mtu = attributes->active_mtu = IBV_MTU_4096;
  attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
  attributes->lid = 1;
  return 0;
}

#define NEW(type, ...)                    \
  type *created = malloc(sizeof(type));   \
  if (created) *created = (type){__VA_ARGS__}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context) {
  NEW(struct ibv_pd, .context = context);
  return created;
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access) {
  (void)access;
  static uint32_t keys;
  keys++;
  NEW(struct ibv_mr, .context = pd->context, .pd = pd, .addr = address, .length = length, .lkey = keys, .rkey = keys);
  return created;
}

struct ibv_cq *ibv_create_cq(struct ibv_context *context, int size, void *tag, struct ibv_comp_channel *channel,
                             int vector) {
  (void)size, (void)vector;
  NEW(struct queue, .cq = {.context = context, .channel = channel, .cq_context = tag, .cqe = DEPTH});
  return (struct ibv_cq *)created;
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *wanted) {
  NEW(struct ibv_qp, .context = pd->context, .pd = pd, .send_cq = wanted->send_cq, .qp_num = 1);
  return created;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *change, int mask) {
  if (mask & IBV_QP_STATE) qp->state = change->qp_state;
  return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *into, int mask, struct ibv_qp_init_attr *created) {
  (void)mask, (void)created;
  into->qp_state = qp->state;
  return 0;
}

int ibv_destroy_qp(struct ibv_qp *qp) { return free(qp), 0; }
int ibv_destroy_cq(struct ibv_cq *cq) { return free(cq), 0; }
int ibv_dereg_mr(struct ibv_mr *mr) { return free(mr), 0; }
int ibv_dealloc_pd(struct ibv_pd *pd) { return free(pd), 0; }
