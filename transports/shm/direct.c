/* Two copies through shared memory beat one by the kernel, but they need the sender to be inside the library.
 * So the receiver reads the data itself while the sender is away. */
#include "transports/shm/direct.h"

#include "runtime/base/trace.h"
#include "runtime/p2p/path.h"
#include "transports/shm/remote.h"

/* The receiver looks for the sender after each piece. */
enum { FIRST_PIECE_BYTES = 32 * 1024, LONGEST_PIECE_BYTES = 256 * 1024 };

typedef struct direct_offer {
  char *address;
  uint64_t polls; /* the sender's, when it made the offer */
} direct_offer;

static char *address_of(const hy_transfer *transfer, const char **reason) {
  if (hy_memory_on_device(transfer->buffer.memory)) return NULL;
  if (hy_buffer_contiguous(&transfer->buffer)) return hy_buffer_start(&transfer->buffer);
  *reason = "the data is not contiguous";
  return NULL;
}

static size_t offer(hy_transfer *send, void *out, const char **reason) {
  if (!hy_peer_is_local(send->endpoint->peer)) return 0;
  direct_offer *made = out;
  *made = (direct_offer){address_of(send, reason), hy_activity_polls(send->endpoint->worker->activity)};
  return made->address != NULL ? sizeof *made : 0;
}

/* Reads until the sender is back or all is read, and counts that in receive->moved. Returns NULL or a
 * refusal. */
static const char *read_while_away(hy_transfer *receive, const direct_offer *made, char *to) {
  int64_t piece = FIRST_PIECE_BYTES;
  while (receive->moved < receive->length) {
    int64_t left = receive->length - receive->moved, bytes = left < 2 * piece ? left : piece;
    if (hy_activity_polls(hy_endpoint_activity(receive->endpoint)) != made->polls) break;
    struct iovec from = {made->address + receive->moved, bytes};
    if (!hy_shm_reachable(receive->endpoint->peer) ||
        !hy_shm_read(receive->endpoint->peer, to + receive->moved, bytes, &from, 1))
      return "this process may not read the sender's memory";
    receive->moved += bytes;
    piece = hy_min(2 * piece, LONGEST_PIECE_BYTES);
  }
  return NULL;
}

static void take(hy_transfer *receive, const void *offered, size_t offer_bytes) {
  (void)offer_bytes;
  const char *reason = NULL;
  char *to = address_of(receive, &reason);
  if (to != NULL) reason = read_while_away(receive, offered, to);
  if (receive->moved < receive->length) {
    hy_rendezvous_decline(receive, reason);
    return;
  }
  hy_trace(HY_PATH_SHM_DIRECT, receive->endpoint->peer->index, receive->length, NULL);
  hy_rendezvous_taken(receive, MPI_SUCCESS);
}

const hy_path hy_shm_direct_path = {.offer = offer, .take = take};
