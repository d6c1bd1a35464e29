/* The connection manager, where it differs by adapter. */
#include "strict.h"

static bool has_zero_guid(struct rdma_cm_id *id) { return id->verbs && adapter_of(id->verbs)->conditions & ZERO_GUID; }

static bool is_unmanaged(struct rdma_cm_id *id) { return id->verbs && profile_of(id->verbs)->rules & DATAGRAMS_ONLY; }

/* rdma-core's librdmacm/cma.c: ucma_query_addr attaches no device for a GUID of zero. */
EXPORT int rdma_bind_addr(struct rdma_cm_id *id, struct sockaddr *address) {
  FAIL_IF_PLANNED(-1);
  if (REAL(rdma_bind_addr)(id, address)) return -1;
  if (is_unmanaged(id)) return id->verbs = NULL, errno = ENODEV, -1;
  if (has_zero_guid(id)) id->verbs = NULL;
  return 0;
}

EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel, struct rdma_cm_event **taken) {
  FAIL_IF_PLANNED(-1);
  if (REAL(rdma_get_cm_event)(channel, taken)) return -1;
  struct rdma_cm_event *event = *taken;
  if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED && has_zero_guid(event->id))
    undefined(NULL, "librdmacm's ucma_process_addr_resolved follows a null context, unless it has commit 56da3c20b");
  if (event->event == RDMA_CM_EVENT_ADDR_RESOLVED && is_unmanaged(event->id))
    event->event = RDMA_CM_EVENT_ADDR_ERROR, event->status = -ENODEV;
  if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST && has_zero_guid(event->id)) event->id->verbs = NULL;
  return 0;
}

static int shake_hands(struct rdma_cm_id *id, struct rdma_conn_param *parameters, typeof(rdma_connect) *call) {
  if (!id->verbs) undefined(NULL, "librdmacm's ucma_valid_param follows a null context");
  unsigned most = profile_of(id->verbs)->private_bytes;
  if (most && parameters->private_data_len > most) return errno = EINVAL, -1;
  {
    LOCKED;
    resource_of(id->qp)->own_port = rdma_get_src_port(id);
    resource_of(id->qp)->peer_port = rdma_get_dst_port(id);
  }
  return call(id, parameters);
}

EXPORT int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *parameters) {
  FAIL_IF_PLANNED(-1);
  return shake_hands(id, parameters, REAL(rdma_connect));
}

EXPORT int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *parameters) {
  FAIL_IF_PLANNED(-1);
  return shake_hands(id, parameters, REAL(rdma_accept));
}

static unsigned negotiations;

/* How often a queue pair has been given its peer's options for enhanced connection establishment. */
EXPORT unsigned strict_negotiations(void) {
  LOCKED;
  return negotiations;
}

EXPORT int ibv_query_ece(struct ibv_qp *queue_pair, struct ibv_ece *into) {
  if (!(profile_of(queue_pair->context)->rules & NEGOTIATES_OPTIONS)) return errno = EOPNOTSUPP;
  LOCKED;
  *into = resource_of(queue_pair)->options;
  return 0;
}

EXPORT int ibv_set_ece(struct ibv_qp *queue_pair, struct ibv_ece *options) {
  if (!(profile_of(queue_pair->context)->rules & NEGOTIATES_OPTIONS) || !options->vendor_id) return errno = EOPNOTSUPP;
  LOCKED;
  resource_of(queue_pair)->options = *options;
  negotiations += options->options != 0;
  return 0;
}
