/* The calls in which no vendor differs. They are here so that they too can fail on demand. */
#include "strict.h"

#define PLAIN(type, failure, name, parameters, ...) \
  EXPORT type name parameters {                     \
    FAIL_IF_PLANNED(failure);                       \
    return REAL(name)(__VA_ARGS__);                 \
  }

PLAIN(struct ibv_pd *, NULL, ibv_alloc_pd, (struct ibv_context *context), context)
PLAIN(int, errno, ibv_dealloc_pd, (struct ibv_pd *domain), domain)
PLAIN(struct ibv_comp_channel *, NULL, ibv_create_comp_channel, (struct ibv_context *context), context)
PLAIN(int, errno, ibv_destroy_comp_channel, (struct ibv_comp_channel *channel), channel)
PLAIN(int, -1, ibv_get_cq_event, (struct ibv_comp_channel *channel, struct ibv_cq **queue, void **tag), channel, queue, tag)
PLAIN(int, -1, ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *into), context, into)
PLAIN(int, -1, ibv_query_gid, (struct ibv_context *context, uint8_t port, int index, union ibv_gid *into), context, port, index, into)
PLAIN(int, errno, ibv_query_qp, (struct ibv_qp *queue_pair, struct ibv_qp_attr *into, int mask, struct ibv_qp_init_attr *created),
      queue_pair, into, mask, created)
PLAIN(int, errno, ibv_query_srq, (struct ibv_srq *queue, struct ibv_srq_attr *into), queue, into)
PLAIN(int, errno, ibv_modify_srq, (struct ibv_srq *queue, struct ibv_srq_attr *change, int mask), queue, change, mask)
PLAIN(struct ibv_ah *, NULL, ibv_create_ah, (struct ibv_pd *domain, struct ibv_ah_attr *address), domain, address)
PLAIN(int, errno, ibv_destroy_ah, (struct ibv_ah *handle), handle)

PLAIN(struct rdma_event_channel *, NULL, rdma_create_event_channel, (void))
PLAIN(struct ibv_context **, NULL, rdma_get_devices, (int *count), count)
PLAIN(int, -1, rdma_create_id, (struct rdma_event_channel *channel, struct rdma_cm_id **into, void *tag, enum rdma_port_space space),
      channel, into, tag, space)
PLAIN(int, -1, rdma_destroy_id, (struct rdma_cm_id *id), id)
PLAIN(int, -1, rdma_set_option, (struct rdma_cm_id *id, int level, int name, void *value, size_t size), id, level, name, value, size)
PLAIN(int, -1, rdma_listen, (struct rdma_cm_id *id, int backlog), id, backlog)
PLAIN(int, -1, rdma_resolve_addr, (struct rdma_cm_id *id, struct sockaddr *from, struct sockaddr *to, int timeout), id, from, to, timeout)
PLAIN(int, -1, rdma_resolve_route, (struct rdma_cm_id *id, int timeout), id, timeout)
PLAIN(int, -1, rdma_init_qp_attr, (struct rdma_cm_id *id, struct ibv_qp_attr *into, int *mask), id, into, mask)
PLAIN(int, -1, rdma_create_qp, (struct rdma_cm_id *id, struct ibv_pd *domain, struct ibv_qp_init_attr *wanted), id, domain, wanted)
PLAIN(int, -1, rdma_reject, (struct rdma_cm_id *id, const void *data, uint8_t length), id, data, length)
PLAIN(int, -1, rdma_disconnect, (struct rdma_cm_id *id), id)
