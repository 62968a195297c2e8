/* The receiver reads the first half and invites the sender to write the second. Whoever gets to the second
 * half first claims it, so both cores copy when both are free, and a sender that computes delays nobody. */
#include "transports/shm/direct.h"

#include "runtime/base/trace.h"
#include "runtime/p2p/path.h"
#include "transports/shm/remote.h"
#include "transports/shm/ring.h"

enum { SHARED_FROM_BYTES = 64 * 1024, HALF_ALIGNMENT = 4096 };

typedef struct invitation {
  uint64_t ticket; /* 0 in the answer */
  hy_transfer *receive;
  const char *from;
  char *to;
  int64_t bytes; /* in the answer, 0 if the write failed */
} invitation;

static char *address_of(const hy_transfer *transfer, const char **reason) {
  hy_span span = hy_buffer_span(&transfer->buffer, 0);
  if (hy_memory_on_device(span.memory)) return NULL;
  if (span.layout == NULL) return span.base + span.offset;
  *reason = "the data is not contiguous";
  return NULL;
}

static size_t offer(hy_transfer *send, void *out, const char **reason) {
  if (!hy_peer_is_local(send->peer)) return 0;
  char *address = address_of(send, reason);
  *(char **)out = address;
  return address != NULL ? sizeof address : 0;
}

static bool claim(hy_peer *peer, bool outgoing, uint64_t ticket) {
  /* The word guards no data: packets order the copies. */
  return __atomic_compare_exchange_n(hy_shm_claim_word(peer, outgoing), &ticket, 0, false, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED);
}

static bool read_part(hy_peer *peer, char *to, const char *from, int64_t bytes) {
  struct iovec remote = {(void *)from, bytes};
  return hy_shm_read(peer, to, bytes, &remote, 1);
}

static void conclude(hy_transfer *receive, bool copied) {
  if (!copied) {
    hy_rendezvous_decline(receive, "the kernel refused to copy between the processes");
    return;
  }
  hy_trace(HY_PATH_SHM_DIRECT, receive->peer->world_rank, receive->length, NULL);
  hy_rendezvous_taken(receive, MPI_SUCCESS);
}

static void take(hy_transfer *receive, const void *offered, size_t offer_bytes) {
  static uint64_t tickets;
  (void)offer_bytes;
  hy_peer *peer = receive->peer;
  const char *from = *(char *const *)offered;
  const char *reason = "the receive buffer is device memory";
  char *to = address_of(receive, &reason);
  if (to == NULL || !hy_shm_reachable(peer)) {
    hy_rendezvous_decline(receive, to == NULL ? reason : "this process may not read the sender's memory");
    return;
  }
  if (receive->length < SHARED_FROM_BYTES || hy_oversubscribed) {
    conclude(receive, read_part(peer, to, from, receive->length));
    return;
  }
  int64_t half = receive->length / 2 / HALF_ALIGNMENT * HALF_ALIGNMENT;
  invitation second = {++tickets, receive, from + half, to + half, receive->length - half};
  __atomic_store_n(hy_shm_claim_word(peer, false), second.ticket, __ATOMIC_RELAXED);
  hy_packet_send(peer, HY_PACKET_SHM_DIRECT, &second, sizeof second, NULL, 0);
  bool copied = read_part(peer, to, from, half);
  receive->moved = copied ? half : 0;
  if (claim(peer, false, second.ticket))
    conclude(receive, copied && read_part(peer, second.to, second.from, second.bytes));
}

static void on_packet(hy_peer *peer, const void *data, size_t bytes) {
  (void)bytes;
  invitation second = *(const invitation *)data;
  if (second.ticket == 0) {
    conclude(second.receive, second.receive->moved + second.bytes == second.receive->length);
  } else if (hy_shm_reachable(peer) && claim(peer, true, second.ticket)) {
    struct iovec remote = {second.to, second.bytes};
    if (!hy_shm_write(peer, second.from, second.bytes, &remote, 1)) second.bytes = 0;
    second.ticket = 0;
    hy_packet_send(peer, HY_PACKET_SHM_DIRECT, &second, sizeof second, NULL, 0);
  }
}

void hy_shm_direct_start(void) {
  static const hy_path path = {.offer = offer, .take = take};
  hy_paths[HY_SLOT_SHM_DIRECT] = &path;
  hy_packet_handlers[HY_PACKET_SHM_DIRECT] = on_packet;
}
