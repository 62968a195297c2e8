/* runtime/p2p/path.h: the ways to move the data of a message that did not travel with its envelope.
 * The sender offers the first registered path that applies. Once the offer is matched and the receive buffer
 * is ready, the receiver takes it or declines. A declined or missing offer falls back on a copy that serves
 * every buffer: streamed in packets inside a node, or else staged through the pipeline.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/p2p/transfer.h"

enum { HY_OFFER_BYTES = HY_PACKET_BYTES - 128 };

typedef struct hy_path {
  /* Sender. Describes the data in `offer` and returns that description's size, or returns 0 and may set
   * *reason. The envelope cannot wait, so send->ready may be false: see hy_transfer_when_ready. */
  size_t (*offer)(hy_transfer *send, void *offer, const char **reason);
  /* Receiver. It moves receive->length bytes, which may be fewer than were sent, from the transfer named by
   * receive->partner, then calls hy_rendezvous_taken. Or it calls hy_rendezvous_decline. Between host buffers
   * it may first move a part, and count that in receive->moved. Either call may come at once or later.
   * `offer` lasts only for this call. */
  void (*take)(hy_transfer *receive, const void *offer, size_t offer_bytes);
  /* Sender, optional. The offer is over: taken, declined or cancelled. Releases send->path_state. */
  void (*close)(hy_transfer *send);
} hy_path;

/* Positions are equal in all processes; they are tried in this order. */
typedef enum hy_path_slot { HY_SLOT_SELF, HY_SLOT_CUDA_IPC, HY_SLOT_SHM_DIRECT, HY_SLOTS } hy_path_slot;
extern const hy_path *hy_paths[HY_SLOTS];

/* Runs `resume` now if the buffer is ready, else when it becomes so. A later call replaces an earlier one. */
void hy_transfer_when_ready(hy_transfer *transfer, void (*resume)(hy_transfer *));
/* Ends the transfer on both sides. */
void hy_rendezvous_taken(hy_transfer *receive, int err);
void hy_rendezvous_decline(hy_transfer *receive, const char *reason);
