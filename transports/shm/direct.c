/* A ring keeps two cores copying, and beats one copy by the kernel; but it needs both ranks to be running and
 * inside the library. So the receiver reads the data itself when the sender is away or may have no core. */
#include "transports/shm/direct.h"

#include "runtime/base/clock.h"
#include "runtime/base/trace.h"
#include "runtime/p2p/path.h"
#include "transports/shm/remote.h"

/* The sender gets about half the time of the direct copy to come back. */
enum { PATIENCE_BYTES_PER_NS = 32, LONGEST_PATIENCE_NS = 50 * 1000 };

typedef struct direct_offer {
  char *address;
  uint64_t polls; /* the sender's, when it made the offer */
} direct_offer;

static char *address_of(const hy_transfer *transfer, const char **reason) {
  hy_span span = hy_buffer_span(&transfer->buffer, 0);
  if (hy_memory_on_device(span.memory)) return NULL;
  if (span.layout == NULL) return span.base + span.offset;
  *reason = "the data is not contiguous";
  return NULL;
}

static size_t offer(hy_transfer *send, void *out, const char **reason) {
  if (!hy_peer_is_local(send->peer)) return 0;
  direct_offer *made = out;
  *made = (direct_offer){address_of(send, reason), hy_bell_polls(hy_own_bell)};
  return made->address != NULL ? sizeof *made : 0;
}

static bool sender_is_polling(const hy_transfer *receive, uint64_t polls) {
  int64_t deadline = hy_clock_ns() + hy_min(receive->length / PATIENCE_BYTES_PER_NS, LONGEST_PATIENCE_NS);
  while (hy_bell_polls(receive->peer->bell) == polls)
    if (hy_clock_ns() > deadline) return false;
  return true;
}

static void take(hy_transfer *receive, const void *offered, size_t offer_bytes) {
  (void)offer_bytes;
  const direct_offer *made = offered;
  const char *reason = NULL;
  char *to = address_of(receive, &reason);
  if (to != NULL && (hy_oversubscribed || !sender_is_polling(receive, made->polls))) {
    struct iovec from = {made->address, receive->length};
    if (hy_shm_reachable(receive->peer) && hy_shm_read(receive->peer, to, receive->length, &from, 1)) {
      hy_trace(HY_PATH_SHM_DIRECT, receive->peer->world_rank, receive->length, NULL);
      hy_rendezvous_taken(receive, MPI_SUCCESS);
      return;
    }
    reason = "this process may not read the sender's memory";
  }
  hy_rendezvous_decline(receive, reason);
}

const hy_path hy_shm_direct_path = {.offer = offer, .take = take};
