/* Each vendor's rules. "U" cites rdma-core 691953d8 under providers/, and "K" Linux 6.12 under
 * drivers/infiniband/. A figure that firmware decides is a typical one, and is marked so. */
#include "strict.h"

static size_t power_of_two(size_t least) {
  size_t power = 1;
  while (power < least) power *= 2;
  return power;
}

/* U mlx5/verbs.c: create_cq, mlx5_calc_send_wqe, mlx5_calc_sq_size, mlx5_calc_rq_size. */
static struct size mlx5_completions(unsigned entries) {
  size_t slots = power_of_two(entries + 1);
  return (struct size){slots - 1, slots * 64};
}

static struct size mlx5_sends(const struct ibv_qp_cap *asked) {
  size_t entry = roundup(192 + MAX(16 * asked->max_send_sge, roundup(asked->max_inline_data + 4, 16)), 64);
  size_t bytes = power_of_two(asked->max_send_wr * entry);
  return (struct size){bytes / entry, bytes};
}

static struct size mlx5_receives(const struct ibv_qp_cap *asked) {
  size_t slots = power_of_two(asked->max_recv_wr);
  return (struct size){slots, slots * power_of_two(16 * asked->max_recv_sge)};
}

/* U bnxt_re/verbs.c: bnxt_re_create_cq, bnxt_re_alloc_queues. */
static struct size bnxt_re_completions(unsigned entries) {
  size_t slots = power_of_two(2 * entries + 1);
  return (struct size){slots - 1, slots * 32};
}

static struct size bnxt_re_sends(const struct ibv_qp_cap *asked) {
  return (struct size){asked->max_send_wr, power_of_two(asked->max_send_wr + 129) * (128 + 16)};
}

static struct size bnxt_re_receives(const struct ibv_qp_cap *asked) {
  return (struct size){asked->max_recv_wr, power_of_two(asked->max_recv_wr + 1) * 128};
}

/* U irdma/uverbs.c: get_cq_size. U irdma/uk.c: irdma_get_wqe_shift, irdma_get_sqdepth, irdma_get_rqdepth. */
static struct size irdma_queue(unsigned entries, unsigned shift, unsigned reserved) {
  size_t quanta = power_of_two(MAX((entries << shift) + reserved, 8u << shift));
  return (struct size){(quanta - reserved) >> shift, quanta * 32};
}

static unsigned e810_shift(unsigned elements, unsigned inline_bytes) {
  return elements <= 1 && inline_bytes <= 8 ? 0 : elements < 4 && inline_bytes <= 39 ? 1 : elements < 8 ? 2 : 3;
}

static struct size e810_completions(unsigned entries) { return (struct size){entries, 2 * (entries + 1) * 32}; }

static struct size e810_sends(const struct ibv_qp_cap *asked) {
  return irdma_queue(asked->max_send_wr, e810_shift(asked->max_send_sge + 1, asked->max_inline_data), 258);
}

static struct size e810_receives(const struct ibv_qp_cap *asked) {
  return irdma_queue(asked->max_recv_wr, e810_shift(asked->max_recv_sge, 0), 1);
}

static struct size x722_completions(unsigned entries) { return (struct size){entries, (entries + 2) * 32}; }

static struct size x722_sends(const struct ibv_qp_cap *asked) {
  return irdma_queue(asked->max_send_wr, asked->max_send_sge > 1 || asked->max_inline_data > 16, 258);
}

static struct size x722_receives(const struct ibv_qp_cap *asked) { return irdma_queue(asked->max_recv_wr, 2, 1); }

/* K hw/cxgb4/cq.c: c4iw_create_cq. K hw/cxgb4/qp.c: c4iw_create_qp. The kernel holds these queues. */
static struct size cxgb4_completions(unsigned entries) { return (struct size){roundup(entries + 2, 16) - 2, 0}; }
static struct size cxgb4_sends(const struct ibv_qp_cap *asked) { return (struct size){MAX(asked->max_send_wr, 7), 0}; }
static struct size cxgb4_receives(const struct ibv_qp_cap *asked) { return (struct size){MAX(asked->max_recv_wr, 7), 0}; }

/* U erdma/erdma_verbs.c: erdma_create_cq, erdma_alloc_qp_buf_and_db. */
static struct size erdma_completions(unsigned entries) {
  size_t slots = power_of_two(MAX(entries, 64));
  return (struct size){slots, slots * 32};
}

static struct size erdma_sends(const struct ibv_qp_cap *asked) {
  return (struct size){asked->max_send_wr, power_of_two(4 * asked->max_send_wr) * 32};
}

static struct size erdma_receives(const struct ibv_qp_cap *asked) {
  return (struct size){asked->max_recv_wr, power_of_two(asked->max_recv_wr) * 32};
}

/* U efa/verbs.c: create_cq, efa_setup_qp. Only regions are pinned. */
static struct size efa_completions(unsigned entries) { return (struct size){power_of_two(entries), 0}; }
static struct size efa_sends(const struct ibv_qp_cap *asked) { return (struct size){power_of_two(asked->max_send_wr), 0}; }
static struct size efa_receives(const struct ibv_qp_cap *asked) { return (struct size){power_of_two(asked->max_recv_wr), 0}; }

/* K core/rw.c, rdma_rw_init_one_mr: the kernel's own users give the sink that right on every iWARP device. */
#define IWARP SINK_NEEDS_REMOTE_WRITE

#define IRDMA                                                                            \
  (USES_ELEMENT_OF_EMPTY_LIST /* U irdma/uk.c: irdma_uk_rdma_write, _read, _post_receive */ \
   | POLL_STOPS_SHORT)        /* U irdma/uk.c: irdma_uk_cq_poll_cmpl, on the flush of an empty ring */

/* K hw/irdma/verbs.c: irdma_query_device. K hw/irdma/user.h. */
#define E810                                                                                    \
  .vendor = 0x8086, .depth = 4063, .completions = 1048574, .reads_in_flight = 127,              \
  .send_elements = 13, .receive_elements = 13, .read_elements = 13, .inline_bytes = 101,        \
  .completions_errno = ENOMEM, .completion_queue = e810_completions, .send_queue = e810_sends, \
  .receive_queue = e810_receives

static const struct profile profiles[] = {
    {
        .name = "mlx5", .transport = IBV_TRANSPORT_IB, .vendor = 0x02c9,
        .rules = ATOMICS | SHARED_QUEUES | SEND_IMMEDIATE | WRITE_IMMEDIATE
                 | COPIES_IN_POLL                /* U mlx5/qp.c: mlx5_copy_to_recv_wqe */
                 | EMPTY_SHARED_ELEMENT_IS_2_GIB /* U mlx5/srq.c: mlx5_post_srq_recv skips none, unlike qp.c */
                 | FAILURE_HAS_NO_OPCODE         /* U mlx5/cq.c: mlx5_parse_cqe */
                 | NEGOTIATES_OPTIONS,           /* U mlx5/verbs.c: mlx5_query_ece, mlx5_set_ece */
        /* Typical. K hw/mlx5/main.c: mlx5_ib_query_device. */
        .depth = 8192, .completions = (1 << 22) - 1, .reads_in_flight = 16,
        .send_elements = 30, .receive_elements = 30, .read_elements = 30, .inline_bytes = 828,
        .completions_errno = ENOMEM,
        .completion_queue = mlx5_completions, .send_queue = mlx5_sends, .receive_queue = mlx5_receives,
    },
    {
        .name = "bnxt_re", .transport = IBV_TRANSPORT_IB, .vendor = 0x14e4,
        .rules = ATOMICS | SHARED_QUEUES | SEND_IMMEDIATE | WRITE_IMMEDIATE
                 | FAILURE_HAS_NO_OPCODE  /* U bnxt_re/verbs.c: bnxt_re_poll_flush_wcs */
                 | REFUSES_WITHOUT_ERRNO, /* U bnxt_re/verbs.c: bnxt_re_check_qp_limits */
        /* K hw/bnxt_re/qplib_sp.c: bnxt_qplib_get_dev_attr. */
        .depth = 4351, .completions = 0xfffff, .reads_in_flight = 126,
        .send_elements = 6, .receive_elements = 6, .read_elements = 6, .inline_bytes = 96,
        /* U bnxt_re/verbs.c: bnxt_re_post_send, before v47. */
        .late_post = EINVAL, .completions_errno = ENOMEM,
        .completion_queue = bnxt_re_completions, .send_queue = bnxt_re_sends, .receive_queue = bnxt_re_receives,
    },
    {
        .name = "e810-roce", .transport = IBV_TRANSPORT_IB, E810,
        .rules = IRDMA | SEND_IMMEDIATE | WRITE_IMMEDIATE,
    },
    {
        .name = "e810-iwarp", .transport = IBV_TRANSPORT_IWARP, E810,
        .rules = IRDMA | IWARP | WRITE_IMMEDIATE, /* U irdma/uverbs.c: irdma_upost_send */
    },
    {
        .name = "x722", .transport = IBV_TRANSPORT_IWARP, .vendor = 0x8086, .rules = IRDMA | IWARP,
        /* K hw/irdma/i40iw_hw.h. */
        .depth = 895, .completions = 1048574, .reads_in_flight = 63,
        .send_elements = 3, .receive_elements = 3, .read_elements = 1, .inline_bytes = 48,
        .completions_errno = ENOMEM,
        .completion_queue = x722_completions, .send_queue = x722_sends, .receive_queue = x722_receives,
    },
    {
        .name = "cxgb4", .transport = IBV_TRANSPORT_IWARP, .vendor = 0x1425,
        .rules = IWARP | SHARED_QUEUES | WRITE_IMMEDIATE
                 | FUSES_WRITE_AND_SEND                /* U cxgb4/qp.c: c4iw_post_send, post_write_cmpl */
                 | FULL_SHARED_QUEUE_NAMES_NO_REQUEST, /* U cxgb4/qp.c: c4iw_post_srq_recv */
        /* K hw/cxgb4/provider.c: c4iw_query_device. K hw/cxgb4/cm.c: c4iw_connect, under MPA revision 2. */
        .depth = 8189, .completions = 65518, .reads_in_flight = 32,
        .send_elements = 17, .receive_elements = 4, .read_elements = 1, .inline_bytes = 280, .private_bytes = 252,
        /* U cxgb4/qp.c: c4iw_post_send, c4iw_post_receive. */
        .late_post = -EINVAL, .completions_errno = ENOMEM,
        .completion_queue = cxgb4_completions, .send_queue = cxgb4_sends, .receive_queue = cxgb4_receives,
    },
    {
        .name = "erdma", .transport = IBV_TRANSPORT_IWARP, .vendor = 0x1ded,
        .rules = IWARP | SEND_IMMEDIATE | WRITE_IMMEDIATE
                 | EMPTY_READ_NEEDS_ELEMENT, /* U erdma/erdma_verbs.c: erdma_push_one_sqe */
        /* K hw/erdma/erdma_verbs.h. The completions are typical. */
        .depth = 8192, .completions = 1 << 20, .reads_in_flight = 128,
        .send_elements = 6, .receive_elements = 1, .read_elements = 1, .inline_bytes = 96,
        /* U erdma/erdma_verbs.c: erdma_post_send, erdma_create_cq. */
        .late_post = -EIO, .completions_errno = EIO,
        .completion_queue = erdma_completions, .send_queue = erdma_sends, .receive_queue = erdma_receives,
    },
    {
        .name = "efa", .transport = IBV_TRANSPORT_UNSPECIFIED, .vendor = 0x1d0f,
        /* U efa/verbs.c: efa_create_qp, efa_post_send_validate, and create_cq on a model with no notifications. */
        .rules = DATAGRAMS_ONLY | SEND_IMMEDIATE,
        /* Typical. */
        .depth = 4096, .completions = 32768,
        .send_elements = 2, .receive_elements = 3, .read_elements = 1, .inline_bytes = 32,
        .late_post = EINVAL, .completions_errno = ENOMEM,
        .completion_queue = efa_completions, .send_queue = efa_sends, .receive_queue = efa_receives,
    },
};

const struct profile *profile_named(const char *name) {
  for (size_t index = 0; index < sizeof profiles / sizeof *profiles; index++)
    if (!strcmp(profiles[index].name, name)) return &profiles[index];
  return NULL;
}
