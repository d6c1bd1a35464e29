/* loop COUNT: posts lists of COUNT sends to the first device, polls them, and prints the best time for a send. */
#include <infiniband/verbs.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { MOST = 32, SLICES = 150, SENDS = 1 << 21 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(int argc, char **argv) {
  int count = argc == 2 ? atoi(argv[1]) : 0;
  if (count < 1 || count > MOST) return fprintf(stderr, "usage: loop COUNT, from 1 to %d\n", MOST), 2;
  struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
  struct ibv_cq *cq = ibv_create_cq(context, MOST, NULL, NULL, 0);
  struct ibv_qp *qp = ibv_create_qp(ibv_alloc_pd(context), &(struct ibv_qp_init_attr){.send_cq = cq});

  struct ibv_sge element = {.length = 8};
  struct ibv_send_wr list[MOST], *refused;
  struct ibv_wc polled[MOST];
  for (int index = 0; index < count; index++) {
    list[index] = (struct ibv_send_wr){.wr_id = index, .next = index + 1 < count ? &list[index + 1] : NULL,
                                       .sg_list = &element, .num_sge = 1, .opcode = IBV_WR_SEND,
                                       .send_flags = IBV_SEND_SIGNALED};
  }
  double best = INFINITY;
  for (int slice = 0; slice < SLICES; slice++) {
    double start = now();
    for (long sent = 0; sent < SENDS; sent += count) {
      if (ibv_post_send(qp, list, &refused) || ibv_poll_cq(cq, count, polled) != count) abort();
      for (int index = 0; index < count; index++) {
        if (polled[index].wr_id != (uint64_t)index || polled[index].status != IBV_WC_SUCCESS) abort();
      }
    }
    double taken = (now() - start) / SENDS;
    if (taken < best) best = taken;
  }
  printf("ns=%f\n", best);
}
