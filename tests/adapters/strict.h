/* A strict libibverbs, librdmacm and libmlx5 for the tests. It lies over the kernel's Soft-RoCE and
 * Soft-iWARP, which move the data, and enforces one vendor's rules on each of their devices.
 *
 * Preload it, and list the devices to show, each with its profile and any conditions:
 *
 *   STRICT_ADAPTERS="rxe0=mlx5,down rxe1=mlx5 siw0=cxgb4"
 *
 * Queues and regions count against RLIMIT_MEMLOCK as that vendor's would, for root too. strict_fail, or
 * STRICT_FAIL="ibv_dereg_mr=16", fails a call. Where a driver's behaviour is undefined, this aborts. */
#pragma once
#define _GNU_SOURCE
#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#undef ibv_query_port
#undef ibv_reg_mr

#define EXPORT __attribute__((visibility("default")))

/* What a driver does that the software drivers do not. profiles.c cites each. */
enum rule {
  ATOMICS = 1 << 0,
  SHARED_QUEUES = 1 << 1,
  DATAGRAMS_ONLY = 1 << 2,
  SEND_IMMEDIATE = 1 << 3,
  WRITE_IMMEDIATE = 1 << 4,
  SINK_NEEDS_REMOTE_WRITE = 1 << 5,
  COPIES_IN_POLL = 1 << 6,
  EMPTY_SHARED_ELEMENT_IS_2_GIB = 1 << 7,
  FAILURE_HAS_NO_OPCODE = 1 << 8,
  REFUSES_WITHOUT_ERRNO = 1 << 9,
  USES_ELEMENT_OF_EMPTY_LIST = 1 << 10,
  EMPTY_READ_NEEDS_ELEMENT = 1 << 11,
  FUSES_WRITE_AND_SEND = 1 << 12,
  FULL_SHARED_QUEUE_NAMES_NO_REQUEST = 1 << 13,
  POLL_STOPS_SHORT = 1 << 14,
  NEGOTIATES_OPTIONS = 1 << 15,
};

/* A queue as a driver would make it. */
struct size {
  unsigned entries;
  size_t pinned;
};

struct profile {
  const char *name;
  enum ibv_transport_type transport;
  uint32_t vendor;
  unsigned rules;
  int depth, completions, reads_in_flight;
  unsigned send_elements, receive_elements, read_elements, inline_bytes, private_bytes;
  /* What a post to a failed queue pair returns, and the errno of a completion queue that is not made. */
  int late_post, completions_errno;
  struct size (*completion_queue)(unsigned entries);
  struct size (*send_queue)(const struct ibv_qp_cap *asked);
  struct size (*receive_queue)(const struct ibv_qp_cap *asked);
};

enum condition {
  DOWN = 1 << 0,
  SECOND_PORT_DOWN = 1 << 1,
  FORBIDDEN = 1 << 2,
  ZERO_GUID = 1 << 3,
  INIT = 1 << 4,
  ARMED = 1 << 5,
};

struct adapter {
  char name[IBV_SYSFS_NAME_MAX];
  const struct profile *profile;
  unsigned conditions;
  /* The software driver's own. */
  struct ibv_context_ops ops;
  int (*query_device)(struct ibv_context *, const struct ibv_query_device_ex_input *,
                      struct ibv_device_attr_ex *, size_t);
  int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
  struct ibv_device_attr limits;
};

struct request {
  uint64_t id;
  bool is_open;
  enum ibv_wr_opcode opcode;
  struct ibv_sge first;
};

/* The requests of a send queue, a receive queue or a shared receive queue. */
struct queue {
  uint32_t serial, depth, posted, retired;
  bool is_send;
  struct request *requests;
};

/* Any resource, found by the real one's address. */
struct resource {
  struct resource *next;
  void *real;
  size_t pinned;
  /* A region's. */
  int access;
  /* A completion queue's: how many more polls find nothing. */
  unsigned short_polls;
  /* A queue pair's. A shared receive queue has only `receives`. */
  struct queue sends, receives;
  struct ibv_qp_cap cap;
  bool copies_in_poll, has_failed;
  struct ibv_ece options;
  uint16_t own_port, peer_port;
  uint32_t messages_sent, messages_received;
};

/* profiles.c */
const struct profile *profile_named(const char *name);

/* loader.c */
void *real_function(const char *name);
#define REAL(name) ({ static typeof(name) *found; found ? found : (found = real_function(#name)); })
/* The errno with which this call is to fail, or zero. */
int planned_failure(const char *call);
#define FAIL_IF_PLANNED(result) do { int planned = planned_failure(__func__); if (planned) return errno = planned, result; } while (0)
_Noreturn void undefined(const struct profile *profile, const char *what);

/* devices.c */
struct adapter *adapter_of(struct ibv_context *context);
static inline const struct profile *profile_of(struct ibv_context *context) { return adapter_of(context)->profile; }
static inline bool is_iwarp(const struct profile *profile) { return profile->transport == IBV_TRANSPORT_IWARP; }

/* resources.c. Hold the lock for all of these. */
extern pthread_mutex_t lock;
static inline void unlock(pthread_mutex_t **held) { pthread_mutex_unlock(*held); }
#define LOCKED __attribute__((cleanup(unlock))) pthread_mutex_t *held = (pthread_mutex_lock(&lock), &lock)
struct resource *resource_of(void *real);
struct resource *region_with(struct ibv_pd *domain, uint32_t key);
struct resource *queue_pair_numbered(struct ibv_context *context, uint32_t number);
struct queue *queue_with(uint32_t serial);

/* requests.c */
extern const struct ibv_context_ops strict_ops;

/* immediates.c */
void send_immediate(struct resource *queue_pair, const struct ibv_send_wr *request);
void receive_immediate(struct resource *queue_pair, struct ibv_wc *completion);
