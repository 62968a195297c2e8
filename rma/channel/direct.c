/* Contiguous puts and gets on the private memory of another process on this node. A target that waits in MPI
 * serves a short request sooner than the kernel can copy, and makes half of a long copy itself. One that
 * computes is left alone. */
#include "rma/channel/channel.h"
#include "rma/window/directory.h"
#include "runtime/base/system/memcheck.h"
#include "transports/shm/remote.h"

enum {
  SHORT_BYTES = 16 << 10,
  /* From this size two kernel copies of half the data beat a stream through shared memory by 1.7 times on
   * data that is read again and again, and lose a sixth on fresh data (halyard-bench created/get, two AMD
   * EPYC cores). */
  HALVED_BYTES = 128 << 10,
  PAGE_BYTES = 4096,
};

static bool copy(hy_peer *peer, bool writes, char *local, int64_t remote, int64_t bytes) {
  struct iovec piece = {(void *)remote, bytes};
  return hy_shm_reachable(peer) &&
         (writes ? hy_shm_write(peer, local, bytes, &piece, 1) : hy_shm_read(peer, local, bytes, &piece, 1));
}

static bool waits_in_mpi(const hy_channel *channel) {
  return hy_activity_is_attended(hy_endpoint_activity(channel->endpoint));
}

static bool may_share_copy(const hy_channel *channel, int64_t bytes) {
  return bytes >= HALVED_BYTES && !hy_tuning.oversubscribed && !channel->halves_fail &&
         channel->acknowledged == channel->requested && waits_in_mpi(channel);
}

const char *hy_direct_access(const hy_rma_call *call, char *buffer, int64_t owner_shift) {
  hy_member *target = call->access.owner;
  hy_channel *channel = hy_channel_of(target);
  int64_t bytes = call->access.bytes, own_bytes = bytes, remote = call->address + owner_shift;
  bool puts = call->access.kind == HY_PUT;
  /* The target of an active epoch will call MPI before the epoch ends. */
  if ((bytes < SHORT_BYTES && target->epoch < HY_EPOCH_UNCHECKED) ||
      (bytes < (hy_tuning.oversubscribed ? SHORT_BYTES : HALVED_BYTES) && waits_in_mpi(channel)))
    return "the target's memory cannot be mapped";
  uint64_t position = 0;
  if (may_share_copy(channel, bytes)) {
    own_bytes = (remote + bytes / 2 + PAGE_BYTES / 2) / PAGE_BYTES * PAGE_BYTES - remote;
    char *rest = buffer + own_bytes;
    hy_record record = {.kind = puts ? HY_RECORD_WRITE_HALF : HY_RECORD_READ_HALF,
                        .payload_bytes = sizeof rest,
                        .address = call->address + own_bytes,
                        .bytes = bytes - own_bytes};
    memcpy(hy_channel_append(channel, &record), &rest, sizeof rest);
    hy_channel_push(channel);
    position = channel->requested;
  }
  bool copied = copy(target->peer, puts, buffer, remote, own_bytes);
  hy_channel_await(channel, position);
  if (!puts) hy_memcheck_define(buffer + own_bytes, bytes - own_bytes);
  if (copied && (position == 0 || !channel->halves_fail)) return NULL;
  channel->halves_fail = true;
  return "the kernel refuses to copy between the processes";
}

void hy_direct_serve_half(hy_channel *channel, const hy_record *record) {
  hy_member *origin = channel->member;
  hy_span here;
  if (hy_directory_locate(origin->win, record->address, NULL, record->bytes, &here) != MPI_SUCCESS ||
      hy_memory_on_device(here.memory) ||
      !copy(origin->peer, record->kind == HY_RECORD_READ_HALF, here.base, *(const int64_t *)(record + 1),
            record->bytes))
    hy_channel_notify(origin, HY_RECORD_HALF_FAILED, 0);
}
