/* What sends and receives have in common. */
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/protocol/protocol.h"

const hy_path *hy_paths[HY_SLOTS] = {[HY_SLOT_SELF] = &hy_path_self};

void hy_transfers_start(void) {
  hy_packet_handlers[HY_PACKET_EAGER] = hy_on_eager;
  hy_packet_handlers[HY_PACKET_PUSH] = hy_on_push;
  hy_packet_handlers[HY_PACKET_READY_TO_SEND] = hy_on_ready_to_send;
  hy_packet_handlers[HY_PACKET_REPLY] = hy_on_reply;
  hy_packet_handlers[HY_PACKET_FRAGMENT] = hy_on_fragment;
  hy_packet_handlers[HY_PACKET_CANCEL] = hy_on_cancel;
  hy_packet_handlers[HY_PACKET_THROTTLE] = hy_on_throttle;
  hy_block_arrived = hy_on_block;
}

static void on_ordered(hy_completion *ordering, int err) {
  hy_transfer *transfer = HY_CONTAINER(ordering, hy_transfer, ordering);
  transfer->ready = true;
  if (transfer->resume != NULL) transfer->resume(transfer);
  hy_transfer_end(transfer, err);
}

HY_NOINLINE int hy_transfer_order(hy_transfer *transfer) {
  transfer->resume = NULL;
  transfer->ordering.run = on_ordered;
  int err = transfer->buffer.bytes > 0 ? hy_memory_order(transfer->buffer.memory, &transfer->ordering)
                                       : MPI_SUCCESS;
  transfer->ready = err != HY_PENDING;
  if (transfer->ready) return err;
  transfer->holds++;
  return MPI_SUCCESS;
}

void hy_transfer_when_ready(hy_transfer *transfer, void (*resume)(hy_transfer *)) {
  if (transfer->ready)
    resume(transfer);
  else
    transfer->resume = resume;
}

void hy_transfer_end_step(hy_completion *step, int err) {
  hy_transfer_end(HY_CONTAINER(step, hy_transfer, step), err);
}

void hy_transfers_start_device(const hy_comm *comm, int device) {
  for (int rank = 0; rank < comm->peer_count; rank++) {
    if (hy_peer_is_local(comm->peers[rank])) continue;
    hy_endpoint *endpoint = hy_endpoint_to(comm->scope.worker, comm->peers[rank]);
    hy_packet_reserve(endpoint, 0); /* with its first endpoint, UCX sets a flag of the CUDA context */
    if (device >= 0) endpoint->transport->blocks->start_device(device);
    return;
  }
}

bool hy_transfer_has_gpudirect(const hy_peer *peer, int device, int64_t bytes) {
  const hy_block_calls *blocks = peer->transport->blocks;
  return bytes >= HY_HELD_BLOCK_BYTES && blocks != NULL && blocks->has_gpudirect &&
         blocks->takes_device(device);
}

void (*hy_transfer_divert)(const hy_peer *sender, int64_t bytes, hy_span *to);
