#include "transports/shm/cuda/claim.h"

#include "runtime/base/error.h"
#include "transports/shm/segment.h"

enum { WORDS = 16384, BOARD_BYTES = WORDS * sizeof(uint32_t) };

typedef struct board {
  hy_segment segment;
  bool pinned;
} board;

static board *boards; /* by local rank */
static uint16_t spare[WORDS];
static int spare_count, used_count;

static board *board_of(const hy_peer *owner) {
  if (boards == NULL) boards = hy_allocate_or_abort(hy_peers.local_count * sizeof *boards);
  return &boards[owner->local_rank];
}

bool hy_claim_open(hy_claim *out) {
  hy_segment *own = &board_of(hy_peers.self)->segment;
  if (own->key == 0 && hy_segment_create(BOARD_BYTES, true, own) != MPI_SUCCESS) return false;
  if (spare_count == 0 && used_count == WORDS) return false;
  uint32_t index = spare_count > 0 ? spare[--spare_count] : used_count++;
  uint32_t *word = (uint32_t *)own->address + index;
  uint32_t last = __atomic_load_n(word, __ATOMIC_RELAXED);
  *out = (hy_claim){own->key, index, last - last % HY_CLAIM_STATES + HY_CLAIM_STATES};
  /* The packet that carries the claim publishes this store. */
  __atomic_store_n(word, hy_claim_value(out, HY_CLAIM_OPEN), __ATOMIC_RELAXED);
  return true;
}

void hy_claim_close(const hy_claim *claim) { spare[spare_count++] = claim->index; }

uint32_t *hy_claim_word(const hy_peer *owner, const hy_claim *claim) {
  hy_segment *segment = &board_of(owner)->segment;
  if (segment->key == 0 && hy_segment_map(claim->segment, BOARD_BYTES, segment) != MPI_SUCCESS)
    hy_fatal("cannot map the shared memory of rank %d", owner->world_rank);
  return (uint32_t *)segment->address + claim->index;
}

bool hy_claim_pin(const hy_peer *owner, hy_memory near) {
  board *b = board_of(owner);
  if (!b->pinned) b->pinned = hy_device->pin(b->segment.address, BOARD_BYTES, near) == MPI_SUCCESS;
  return b->pinned;
}
