/* Creates regions and queues within a vendor's limits, and counts what they would pin. */
#include "strict.h"

#include <infiniband/mlx5dv.h>
#include <sys/resource.h>

enum { PAGE = 4096, MOST_QUEUES = 1 << 20 };

pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct resource *regions, *completion_queues, *queue_pairs, *shared_queues;
static struct queue *queues[MOST_QUEUES];
static uint32_t last_serial;
static size_t pinned;

EXPORT size_t strict_pinned(void) {
  LOCKED;
  return pinned;
}

/* Linux's core/umem.c: ib_umem_get. */
static bool can_pin(size_t bytes) {
  struct rlimit limit;
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return strict_pinned() + bytes <= limit.rlim_cur;
}

static struct resource *add(struct resource **list, void *real, size_t bytes) {
  struct resource *resource = calloc(1, sizeof *resource);
  *resource = (struct resource){.next = *list, .real = real, .pinned = bytes};
  pinned += bytes;
  return *list = resource;
}

static void open_queue(struct queue *queue, unsigned depth, bool is_send) {
  if (++last_serial == MOST_QUEUES) undefined(NULL, "too many queues were made");
  *queue = (struct queue){.serial = last_serial, .depth = depth, .is_send = is_send};
  queue->requests = calloc(depth, sizeof *queue->requests);
  queues[last_serial] = queue;
}

static struct resource **find(struct resource **list, void *real) {
  while (*list && (*list)->real != real) list = &(*list)->next;
  return list;
}

/* It leaves the list first, since the real one's address may be used again once that is destroyed. */
static struct resource *take(struct resource **list, void *real) {
  LOCKED;
  struct resource **place = find(list, real), *resource = *place;
  if (!resource) undefined(NULL, "a resource is destroyed twice");
  *place = resource->next;
  return resource;
}

static int release(struct resource **list, struct resource *resource, int error) {
  LOCKED;
  if (error) return resource->next = *list, *list = resource, error;
  queues[resource->sends.serial] = queues[resource->receives.serial] = NULL;
  pinned -= resource->pinned;
  free(resource->sends.requests);
  free(resource->receives.requests);
  free(resource);
  return 0;
}

struct resource *resource_of(void *real) {
  return *find(&queue_pairs, real) ?: *find(&shared_queues, real) ?: *find(&completion_queues, real);
}

struct resource *region_with(struct ibv_pd *domain, uint32_t key) {
  for (struct resource *it = regions; it; it = it->next)
    if (((struct ibv_mr *)it->real)->pd == domain && ((struct ibv_mr *)it->real)->lkey == key) return it;
  return NULL;
}

struct resource *queue_pair_numbered(struct ibv_context *context, uint32_t number) {
  for (struct resource *it = queue_pairs; it; it = it->next)
    if (((struct ibv_qp *)it->real)->context == context && ((struct ibv_qp *)it->real)->qp_num == number) return it;
  return NULL;
}

struct queue *queue_with(uint32_t serial) { return queues[serial % MOST_QUEUES]; }

EXPORT struct ibv_mr *ibv_reg_mr(struct ibv_pd *domain, void *address, size_t length, int access) {
  FAIL_IF_PLANNED(NULL);
  size_t bytes = roundup((uintptr_t)address % PAGE + length, PAGE);
  if (profile_of(domain->context)->rules & DATAGRAMS_ONLY && access & IBV_ACCESS_REMOTE_ATOMIC) return errno = EOPNOTSUPP, NULL;
  if (!can_pin(bytes)) return errno = ENOMEM, NULL;
  struct ibv_mr *region = REAL(ibv_reg_mr)(domain, address, length, access);
  LOCKED;
  if (region) add(&regions, region, bytes)->access = access;
  return region;
}

EXPORT int ibv_dereg_mr(struct ibv_mr *region) {
  FAIL_IF_PLANNED(errno);
  struct resource *resource = take(&regions, region);
  return release(&regions, resource, REAL(ibv_dereg_mr)(region));
}

EXPORT struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries, void *tag,
                                    struct ibv_comp_channel *channel, int vector) {
  FAIL_IF_PLANNED(NULL);
  const struct adapter *adapter = adapter_of(context);
  const struct profile *profile = adapter->profile;
  if (entries < 1 || entries > profile->completions) return errno = EINVAL, NULL;
  if (channel && profile->rules & DATAGRAMS_ONLY) return errno = EOPNOTSUPP, NULL;
  struct size size = profile->completion_queue(entries);
  size_t bytes = roundup(size.pinned, PAGE);
  if (!can_pin(bytes)) return errno = profile->completions_errno, NULL;
  struct ibv_cq *queue = REAL(ibv_create_cq)(context, MIN((int)size.entries, adapter->limits.max_cqe), tag, channel, vector);
  if (!queue) return NULL;
  queue->cqe = size.entries;
  LOCKED;
  add(&completion_queues, queue, bytes);
  return queue;
}

EXPORT int ibv_destroy_cq(struct ibv_cq *queue) {
  FAIL_IF_PLANNED(errno);
  struct resource *resource = take(&completion_queues, queue);
  return release(&completion_queues, resource, REAL(ibv_destroy_cq)(queue));
}

static int refusal_of(const struct profile *profile, const struct ibv_qp_init_attr *wanted) {
  const struct ibv_qp_cap *cap = &wanted->cap;
  if (profile->rules & DATAGRAMS_ONLY && wanted->qp_type != IBV_QPT_UD) return EOPNOTSUPP;
  if (is_iwarp(profile) && wanted->qp_type != IBV_QPT_RC) return EOPNOTSUPP;
  bool fits = cap->max_inline_data <= profile->inline_bytes && cap->max_send_sge <= profile->send_elements &&
              cap->max_recv_sge <= profile->receive_elements && cap->max_send_wr >= 1 &&
              MAX(cap->max_send_wr, cap->max_recv_wr) <= (unsigned)profile->depth;
  return fits ? 0 : EINVAL;
}

EXPORT struct ibv_qp *ibv_create_qp(struct ibv_pd *domain, struct ibv_qp_init_attr *wanted) {
  FAIL_IF_PLANNED(NULL);
  const struct profile *profile = profile_of(domain->context);
  int error = refusal_of(profile, wanted);
  if (error && !(profile->rules & REFUSES_WITHOUT_ERRNO)) errno = error;
  if (error) return NULL;
  struct size sends = profile->send_queue(&wanted->cap);
  struct size receives = wanted->srq ? (struct size){0} : profile->receive_queue(&wanted->cap);
  size_t bytes = roundup(sends.pinned, PAGE) + roundup(receives.pinned, PAGE);
  if (!can_pin(bytes)) return errno = ENOMEM, NULL;

  struct ibv_qp_init_attr passed = *wanted;
  /* A write with immediate data takes two requests of Soft-iWARP's. */
  passed.cap.max_send_wr = sends.entries * (is_iwarp(profile) ? 2 : 1);
  passed.cap.max_recv_wr = receives.entries;
  struct ibv_qp *queue_pair = REAL(ibv_create_qp)(domain, &passed);
  if (!queue_pair) return NULL;
  wanted->cap.max_send_wr = sends.entries;
  wanted->cap.max_recv_wr = receives.entries;
  LOCKED;
  struct resource *resource = add(&queue_pairs, queue_pair, bytes);
  resource->cap = wanted->cap;
  resource->copies_in_poll = profile->rules & COPIES_IN_POLL && wanted->qp_type == IBV_QPT_RC;
  resource->options = (struct ibv_ece){.vendor_id = profile->vendor, .options = 1};
  open_queue(&resource->sends, sends.entries, true);
  if (!wanted->srq) open_queue(&resource->receives, receives.entries, false);
  return queue_pair;
}

/* rdma-core's providers/mlx5/verbs.c: mlx5dv_create_qp, create_qp. */
EXPORT struct ibv_qp *mlx5dv_create_qp(struct ibv_context *context, struct ibv_qp_init_attr_ex *wanted,
                                       struct mlx5dv_qp_init_attr *own) {
  if (!(profile_of(context)->rules & COPIES_IN_POLL)) return errno = EOPNOTSUPP, NULL;
  if (wanted->comp_mask != IBV_QP_INIT_ATTR_PD) return errno = EINVAL, NULL;
  struct ibv_qp *queue_pair = ibv_create_qp(wanted->pd, (struct ibv_qp_init_attr *)wanted);
  LOCKED;
  if (queue_pair && own->comp_mask & MLX5DV_QP_INIT_ATTR_MASK_QP_CREATE_FLAGS &&
      own->create_flags & MLX5DV_QP_CREATE_DISABLE_SCATTER_TO_CQE)
    resource_of(queue_pair)->copies_in_poll = false;
  return queue_pair;
}

EXPORT int ibv_modify_qp(struct ibv_qp *queue_pair, struct ibv_qp_attr *change, int mask) {
  FAIL_IF_PLANNED(errno);
  int error = REAL(ibv_modify_qp)(queue_pair, change, mask);
  LOCKED;
  struct resource *resource = resource_of(queue_pair);
  if (!error && mask & IBV_QP_STATE && change->qp_state == IBV_QPS_RESET) {
    resource->has_failed = false;
    for (struct queue *queue = &resource->sends; queue <= &resource->receives; queue++)
      for (; queue->retired != queue->posted; queue->retired++) queue->requests[queue->retired % queue->depth].is_open = false;
  }
  return error;
}

EXPORT int ibv_destroy_qp(struct ibv_qp *queue_pair) {
  FAIL_IF_PLANNED(errno);
  struct resource *resource = take(&queue_pairs, queue_pair);
  return release(&queue_pairs, resource, REAL(ibv_destroy_qp)(queue_pair));
}

EXPORT struct ibv_srq *ibv_create_srq(struct ibv_pd *domain, struct ibv_srq_init_attr *wanted) {
  FAIL_IF_PLANNED(NULL);
  const struct profile *profile = profile_of(domain->context);
  if (!(profile->rules & SHARED_QUEUES)) return errno = EOPNOTSUPP, NULL;
  struct ibv_qp_cap cap = {.max_recv_wr = wanted->attr.max_wr + 1, .max_recv_sge = wanted->attr.max_sge + 1};
  size_t bytes = roundup(profile->receive_queue(&cap).pinned, PAGE);
  if (!can_pin(bytes)) return errno = ENOMEM, NULL;
  struct ibv_srq *queue = REAL(ibv_create_srq)(domain, wanted);
  if (!queue) return NULL;
  LOCKED;
  struct resource *resource = add(&shared_queues, queue, bytes);
  resource->cap.max_recv_sge = wanted->attr.max_sge;
  open_queue(&resource->receives, wanted->attr.max_wr, false);
  return queue;
}

EXPORT int ibv_destroy_srq(struct ibv_srq *queue) {
  FAIL_IF_PLANNED(errno);
  struct resource *resource = take(&shared_queues, queue);
  return release(&shared_queues, resource, REAL(ibv_destroy_srq)(queue));
}
