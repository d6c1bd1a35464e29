/* Soft-iWARP carries no immediate data, so that goes beside it, through memory that the guest's processes share. */
#include "strict.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PLACES = 1 << 16 };

struct immediate {
  /* The two ports of the connection and the number of the message, or zero. */
  _Atomic uint64_t message;
  uint32_t value, written;
  bool is_write;
};

static uint64_t name(uint16_t from, uint16_t to, uint32_t number) { return (uint64_t)from << 48 | (uint64_t)to << 32 | number; }

static struct immediate *place_of(uint64_t message) {
  static struct immediate *places;
  if (!places) {
    int file = open("/dev/shm/strict-immediates", O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, PLACES * sizeof *places)) undefined(NULL, "/dev/shm cannot be written");
    places = mmap(NULL, PLACES * sizeof *places, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
  }
  return &places[message * 0x9e3779b97f4a7c15 >> 48];
}

/* For every request that takes a receive. */
void send_immediate(struct resource *queue_pair, const struct ibv_send_wr *request) {
  uint64_t message = name(queue_pair->own_port, queue_pair->peer_port, queue_pair->messages_sent++);
  if (request->opcode == IBV_WR_SEND) return;
  struct immediate *place = place_of(message);
  place->value = request->imm_data;
  place->is_write = request->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  place->written = 0;
  for (int index = 0; index < request->num_sge; index++) place->written += request->sg_list[index].length;
  place->message = message;
}

void receive_immediate(struct resource *queue_pair, struct ibv_wc *completion) {
  uint64_t message = name(queue_pair->peer_port, queue_pair->own_port, queue_pair->messages_received++);
  struct immediate *place = place_of(message);
  if (place->message != message) return;
  completion->wc_flags |= IBV_WC_WITH_IMM;
  completion->imm_data = place->value;
  if (place->is_write) completion->opcode = IBV_WC_RECV_RDMA_WITH_IMM, completion->byte_len = place->written;
  place->message = 0;
}
