/* Which devices are shown, and what they say of themselves. */
#include "strict.h"

#include <stdio.h>

enum { MOST_ADAPTERS = 8 };
static struct adapter adapters[MOST_ADAPTERS];
static int adapter_count;

static unsigned condition_named(const char *name) {
  static const char *const names[] = {"down", "second-port-down", "forbidden", "zero-guid", "init", "armed"};
  for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++)
    if (!strcmp(names[bit], name)) return 1u << bit;
  undefined(NULL, "STRICT_ADAPTERS has an unknown condition");
}

__attribute__((constructor)) static void read_adapters(void) {
  char *list = strdupa(getenv("STRICT_ADAPTERS") ?: ""), *entries;
  for (char *entry = strtok_r(list, " ", &entries); entry; entry = strtok_r(NULL, " ", &entries)) {
    if (adapter_count == MOST_ADAPTERS) undefined(NULL, "STRICT_ADAPTERS has too many devices");
    struct adapter *adapter = &adapters[adapter_count++];
    snprintf(adapter->name, sizeof adapter->name, "%s", strsep(&entry, "="));
    adapter->profile = profile_named(strsep(&entry, ",") ?: "");
    if (!adapter->profile) undefined(NULL, "STRICT_ADAPTERS has an unknown profile");
    while (entry) adapter->conditions |= condition_named(strsep(&entry, ","));
  }
}

static struct adapter *adapter_named(const char *name) {
  for (int index = 0; index < adapter_count; index++)
    if (!strcmp(adapters[index].name, name)) return &adapters[index];
  undefined(NULL, "a device is used that STRICT_ADAPTERS does not list");
}

struct adapter *adapter_of(struct ibv_context *context) { return adapter_named(context->device->name); }

/* The devices come in the order of STRICT_ADAPTERS. The real list is kept, and so are they. */
EXPORT struct ibv_device **ibv_get_device_list(int *count) {
  FAIL_IF_PLANNED(NULL);
  struct ibv_device **all = REAL(ibv_get_device_list)(NULL), **shown = calloc(MOST_ADAPTERS + 1, sizeof *shown);
  for (int index = 0; index < adapter_count; index++) {
    const struct profile *profile = adapters[index].profile;
    for (struct ibv_device **device = all; device && *device; device++)
      if (!strcmp((*device)->name, adapters[index].name)) shown[index] = *device;
    if (!shown[index] || is_iwarp(profile) != (shown[index]->transport_type == IBV_TRANSPORT_IWARP))
      undefined(profile, "its device is missing, or of the other transport");
    shown[index]->transport_type = profile->transport;
  }
  if (count) *count = adapter_count;
  return shown;
}

EXPORT void ibv_free_device_list(struct ibv_device **list) { free(list); }

/* Data must really move, so no more elements are offered than the software driver has. */
static void describe(const struct adapter *adapter, struct ibv_device_attr *device) {
  const struct profile *profile = adapter->profile;
  *device = adapter->limits;
  device->vendor_id = profile->vendor;
  device->max_qp_wr = profile->depth;
  device->max_cqe = profile->completions;
  /* Linux's core/uverbs_cmd.c, copy_query_dev_fields: one number stands for both queues. */
  device->max_sge = MIN(device->max_sge, (int)MIN(profile->send_elements, profile->receive_elements));
  device->max_srq_sge = MIN(device->max_srq_sge, device->max_sge);
  device->max_sge_rd = MIN(device->max_sge_rd, (int)profile->read_elements);
  device->max_qp_rd_atom = MIN(device->max_qp_rd_atom, profile->reads_in_flight);
  device->max_qp_init_rd_atom = MIN(device->max_qp_init_rd_atom, profile->reads_in_flight);
  if (!(profile->rules & ATOMICS)) device->atomic_cap = IBV_ATOMIC_NONE;
  if (!(profile->rules & SHARED_QUEUES)) device->max_srq = device->max_srq_wr = device->max_srq_sge = 0;
  if (adapter->conditions & ZERO_GUID) device->node_guid = 0;
  if (adapter->conditions & SECOND_PORT_DOWN) device->phys_port_cnt = 2;
}

EXPORT int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *into) {
  FAIL_IF_PLANNED(errno);
  describe(adapter_of(context), into);
  return 0;
}

static int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *into, size_t size) {
  int error = planned_failure("ibv_query_device_ex") ?: adapter_of(context)->query_device(context, input, into, size);
  if (!error) describe(adapter_of(context), &into->orig_attr);
  return error;
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *into, size_t size) {
  const struct adapter *adapter = adapter_of(context);
  int error = planned_failure("ibv_query_port") ?: adapter->query_port(context, 1, into, size);
  if (!error && adapter->conditions & INIT) into->state = IBV_PORT_INIT;
  if (!error && adapter->conditions & ARMED) into->state = IBV_PORT_ARMED;
  if (!error && (port == 2 || adapter->conditions & DOWN)) into->state = IBV_PORT_DOWN;
  if (!error && port == 2) into->gid_tbl_len = 0;
  return error;
}

static int req_notify_cq(struct ibv_cq *queue, int solicited_only) {
  return planned_failure("ibv_req_notify_cq") ?: adapter_of(queue->context)->ops.req_notify_cq(queue, solicited_only);
}

EXPORT struct ibv_context *ibv_open_device(struct ibv_device *device) {
  FAIL_IF_PLANNED(NULL);
  struct adapter *adapter = adapter_named(device->name);
  if (adapter->conditions & FORBIDDEN) return errno = EACCES, NULL;
  struct ibv_context *context = REAL(ibv_open_device)(device);
  if (!context || REAL(ibv_query_device)(context, &adapter->limits)) return NULL;
  /* Soft-iWARP's library refuses a queue at one offset below 1 MiB. */
  if (is_iwarp(adapter->profile) && !REAL(ibv_create_cq)(context, 1 << 15, NULL, NULL, 0)) return NULL;
  struct verbs_context *extended = verbs_get_ctx(context);
  adapter->ops = context->ops;
  adapter->query_device = extended->query_device_ex;
  adapter->query_port = extended->query_port;
  extended->query_device_ex = query_device_ex;
  extended->query_port = query_port;
  context->ops.post_send = strict_ops.post_send;
  context->ops.post_recv = strict_ops.post_recv;
  context->ops.post_srq_recv = strict_ops.post_srq_recv;
  context->ops.poll_cq = strict_ops.poll_cq;
  context->ops.req_notify_cq = req_notify_cq;
  return context;
}
