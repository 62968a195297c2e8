/* runtime/p2p/transfer.h: one matched message, of any size, layout and memory kind. MPI's sends and receives,
 * collectives and other modules' bulk data are all made of these.
 * Ownership: the caller provides the hy_transfer, and keeps it, the datatype and the data until it is done.
 * Threads:   the caller holds the lock of the worker that the envelope's context names. */
#pragma once
#include "runtime/engine/endpoint.h"
#include "runtime/memory/buffer.h"
#include "runtime/p2p/messaging.h"
#include "runtime/p2p/request.h"

typedef struct hy_transfer {
  hy_completion done; /* the caller sets it; follows the HY_PENDING rule */
  hy_status status;   /* a receive's outcome */
  hy_cause cause;     /* of status.error */

  /* The rest belongs to the protocols. */
  hy_buffer buffer;
  hy_endpoint *endpoint; /* a receive has it from the match on */
  union {
    hy_posted posted; /* a receive before its match */
    struct {
      hy_envelope envelope;
      hy_outgoing outgoing;
    };
  };
  uint8_t stage;
  uint8_t holds; /* events that must come before `done` */
  bool synchronous, cancellable, from_device;
  bool unwanted;   /* it was asked to cancel */
  uint16_t ticket; /* see protocol/cancel.c */
  bool whole;      /* a send: the receiver can take it as one block. A receive: the sender can give it so. */
  bool ready;      /* the application's GPU work on the buffer has finished */
  hy_completion ordering;                   /* sets `ready` */
  void (*resume)(struct hy_transfer *self); /* what waits for `ready` */
  uint64_t partner;                         /* the other side's hy_transfer */
  int64_t length, moved;                    /* bytes to move, and moved so far */
  const struct hy_path *path;
  void *path_state;
  hy_completion step;     /* for the path that moves the data */
  uint64_t piece_context; /* for the pieces of a staged message */
} hy_transfer;

/* The error of a transfer that has ended. */
static inline int hy_transfer_outcome(const hy_transfer *transfer) {
  return hy_error_recall(transfer->status.error, &transfer->cause);
}

void hy_transfers_start(void);

/* The bits of `manner`. A cancellable send pays a little, so that cancelling it need not ask the receiver. */
enum { HY_SEND_SYNCHRONOUS = 1, HY_SEND_CANCELLABLE = 2 };
/* envelope.source is the sender's rank, as the receiver will name it. */
int hy_transfer_send(hy_transfer *transfer, const hy_buffer *data, hy_peer *to, hy_envelope envelope,
                     int manner);
/* The envelope may hold MPI_ANY_SOURCE and MPI_ANY_TAG. */
int hy_transfer_receive(hy_transfer *transfer, const hy_buffer *data, hy_envelope envelope);
/* Sends short host data at once, with no hy_transfer, or returns false having done nothing. */
bool hy_transfer_try_send(const hy_buffer *data, hy_peer *to, hy_envelope envelope);
/* Call only while the transfer is pending. It then ends either as usual or with status.cancelled. */
void hy_transfer_cancel(hy_transfer *transfer);

/* Call before GPU work on the device starts to wait for the communicator's members. It makes the network take
 * now the steps that would wait for the whole GPU. `device` may be -1 if it is not known. */
struct hy_comm;
void hy_transfers_start_device(const struct hy_comm *comm, int device);

/* Whether network cards move contiguous device data of this length to and from the peer, with no GPU work. */
bool hy_transfer_has_gpudirect(const hy_peer *peer, int device, int64_t bytes);
/* If set, it is asked before a held block lands whole in a receive buffer in staging memory, and may name
 * another place for it. */
extern void (*hy_transfer_divert)(const hy_peer *sender, int64_t bytes, hy_span *to);
