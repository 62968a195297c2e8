/* The path that serves any two buffers. The message is cut into pieces, and each travels as a contiguous host
 * transfer on a context of its own. A few lanes overlap those transfers with the copies in and out of
 * staging. A piece that comes short tells the receiver that the sender's copy failed. */
#include <stdlib.h>

#include "runtime/p2p/protocol/protocol.h"

enum {
  LANES = 4,
  /* Bounds the staging memory. A receiver asks for data only once it runs, so a running sender always ends.
   */
  RUNNING_LIMIT = 8,
};

typedef struct pipeline pipeline;

typedef struct lane {
  hy_transfer transfer; /* its `done` also follows the lane's copies */
  pipeline *owner;
  hy_span staging; /* base is NULL if the lane has none */
  int64_t offset, bytes;
  enum { IDLE, COPYING, TRAVELLING } doing;
} lane;

struct pipeline {
  hy_link link;
  hy_transfer *transfer;
  hy_reply_kind kind;
  bool sending, staged;
  int64_t next_offset;
  int busy, err;
  lane lanes[LANES];
};

/* Indexed by `sending`. */
static int running[2];
static hy_link queued[2] = {HY_LIST_INIT(queued[0]), HY_LIST_INIT(queued[1])};

static void admit(bool sending);

static bool is_unasked(const pipeline *line) { return line->kind == HY_REPLY_TAKEN; }

static int copy_piece(lane *piece) {
  const pipeline *line = piece->owner;
  piece->doing = COPYING;
  if (!line->staged || line->err != MPI_SUCCESS) return MPI_SUCCESS;
  hy_span user = hy_buffer_span(&line->transfer->buffer, piece->offset);
  return line->sending ? hy_copy(&piece->staging, &user, piece->bytes, &piece->transfer.done)
                       : hy_copy(&user, &piece->staging, piece->bytes, &piece->transfer.done);
}

static int move_piece(lane *piece) {
  const pipeline *line = piece->owner;
  const hy_peer *sender = line->sending ? hy_peers.self : line->transfer->peer;
  hy_envelope envelope = {line->transfer->channel, sender->world_rank,
                          (int)(piece->offset / HY_STAGING_BYTES)};
  hy_buffer data = line->staged ? hy_buffer_of_bytes(piece->staging.base, piece->bytes)
                                : hy_buffer_range(&line->transfer->buffer, piece->offset, piece->bytes);
  data.ordered = true;
  if (line->err != MPI_SUCCESS) data = hy_buffer_of_bytes(NULL, 0);
  piece->doing = TRAVELLING;
  if (!line->sending) return hy_transfer_receive(&piece->transfer, &data, envelope);
  if (!is_unasked(line))
    return hy_transfer_send_piece(&piece->transfer, &data, line->transfer->peer, envelope);
  /* Not a transfer, which throttling could make wait for the receive. */
  hy_packet_send(line->transfer->peer, HY_PACKET_EAGER, &envelope, sizeof envelope, data.address, data.bytes);
  return MPI_SUCCESS;
}

static void retire(pipeline *line) {
  if (--line->busy > 0) return;
  for (int i = 0; i < LANES; i++)
    if (line->lanes[i].staging.base != NULL) hy_staging_release(&line->lanes[i].staging);
  hy_transfer *transfer = line->transfer;
  bool sending = line->sending;
  int err = line->err;
  running[sending] -= !is_unasked(line);
  free(line);
  hy_transfer_end(transfer, err);
  admit(sending);
}

static void note_outcome(lane *piece, int err) {
  pipeline *line = piece->owner;
  if (line->err != MPI_SUCCESS) return;
  bool received = !line->sending && piece->doing == TRAVELLING;
  if (received && err == MPI_ERR_TRUNCATE) return; /* the whole is truncated, and already says so */
  if (received && err == MPI_SUCCESS && piece->transfer.status.bytes < piece->bytes)
    err = hy_fail(MPI_ERR_OTHER, "rank %d failed to read the data that it was sending",
                  line->transfer->peer->world_rank);
  line->err = err;
}

/* A sender copies a piece and then moves it; a receiver moves it and then copies. */
static void advance(hy_completion *done, int err) {
  lane *piece = HY_CONTAINER(done, lane, transfer.done);
  pipeline *line = piece->owner;
  while (err != HY_PENDING) {
    note_outcome(piece, err);
    if (piece->doing == (line->sending ? COPYING : TRAVELLING)) {
      err = line->sending ? move_piece(piece) : copy_piece(piece);
      continue;
    }
    int64_t left = line->transfer->length - line->next_offset;
    if (left <= 0 && line->next_offset > 0) {
      retire(line);
      return;
    }
    piece->offset = line->next_offset;
    piece->bytes = line->kind == HY_REPLY_WHOLE ? left : hy_min(left, HY_STAGING_BYTES);
    line->next_offset += hy_max(piece->bytes, 1);
    err = line->sending ? copy_piece(piece) : move_piece(piece);
  }
}

static void run(pipeline *line) {
  hy_transfer *transfer = line->transfer;
  int64_t pieces =
      line->kind == HY_REPLY_WHOLE ? 1 : (transfer->length + HY_STAGING_BYTES - 1) / HY_STAGING_BYTES;
  int lanes = (int)hy_max(hy_min(pieces, LANES), 1);
  for (int i = 0; i < lanes && line->staged && line->err == MPI_SUCCESS; i++)
    line->err = hy_staging_acquire(transfer->buffer.memory, &line->lanes[i].staging);
  if (!line->sending && !is_unasked(line)) hy_reply_send(transfer, line->kind, MPI_SUCCESS);
  line->busy = lanes + 1;
  for (int i = 0; i < lanes; i++) {
    line->lanes[i].owner = line;
    line->lanes[i].transfer.done.run = advance;
    advance(&line->lanes[i].transfer.done, MPI_SUCCESS);
  }
  retire(line);
}

static void admit(bool sending) {
  static bool admitting[2]; /* keeps pipelines that end at once from nesting */
  if (admitting[sending]) return;
  admitting[sending] = true;
  while (running[sending] < RUNNING_LIMIT && !hy_list_empty(&queued[sending])) {
    pipeline *line = HY_CONTAINER(queued[sending].next, pipeline, link);
    hy_list_remove(&line->link);
    running[sending]++;
    run(line);
  }
  admitting[sending] = false;
}

void hy_pipeline_start(hy_transfer *transfer, bool sending, hy_reply_kind kind) {
  pipeline *line = hy_allocate_or_abort(sizeof *line);
  bool on_device = hy_memory_on_device(transfer->buffer.memory);
  const hy_block_calls *blocks = transfer->peer->transport->blocks;
  line->transfer = transfer;
  line->kind = kind;
  line->sending = sending;
  line->staged = kind != HY_REPLY_WHOLE && (on_device || !hy_buffer_contiguous(&transfer->buffer));
  if (is_unasked(line)) {
    run(line);
    return;
  }
  if (on_device && blocks != NULL && !blocks->reaches_devices)
    hy_note_fallback("this UCX has no CUDA support", "use a UCX built with CUDA, and keep cuda in UCX_TLS");
  hy_list_append(&queued[sending], &line->link);
  admit(sending);
}
