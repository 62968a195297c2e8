/* The path that serves any two buffers. The message is cut into pieces, and each travels as a contiguous
 * transfer on a context of its own. The sender packs each piece into staging memory and the receiver unpacks
 * it, unless their buffers can be used as they are. With GPUDirect, that memory is on the GPU. A piece that
 * arrives short tells the receiver that the sender's copy failed. */
#include "runtime/memory/pipeline.h"

#include "runtime/p2p/protocol/protocol.h"

typedef struct lane {
  hy_transfer transfer;
  hy_piece *piece;
} lane;

typedef struct message {
  hy_pipeline pipeline;
  hy_transfer *whole;
  hy_reply_kind kind;
  lane lanes[HY_PIPELINE_LANES];
} message;

static message *message_of(const hy_piece *piece) { return (message *)piece->pipeline; }

/* Short device data follows its header without waiting for a reply. */
static bool is_eager(const message *m) { return m->kind == HY_REPLY_FINISHED; }

static bool is_staged(const hy_piece *piece) {
  return piece->staging.base != NULL && piece->pipeline->err == MPI_SUCCESS;
}

static int pack(hy_piece *piece) {
  hy_span from = hy_buffer_span(&message_of(piece)->whole->buffer, piece->offset);
  return is_staged(piece) ? hy_copy(&piece->staging, &from, piece->bytes, &piece->done) : MPI_SUCCESS;
}

static int unpack(hy_piece *piece) {
  hy_span to = hy_buffer_span(&message_of(piece)->whole->buffer, piece->offset);
  return is_staged(piece) ? hy_copy(&to, &piece->staging, piece->bytes, &piece->done) : MPI_SUCCESS;
}

/* What the piece's transfer reads or writes. After a failure that is nothing. */
static hy_buffer payload_of(const hy_piece *piece) {
  if (piece->pipeline->err != MPI_SUCCESS) return hy_buffer_of_bytes(NULL, 0);
  hy_buffer data = is_staged(piece)
                       ? hy_buffer_in(piece->staging.memory, piece->staging.base, piece->bytes, hy_type_byte)
                       : hy_buffer_range(&message_of(piece)->whole->buffer, piece->offset, piece->bytes);
  data.ordered = true;
  return data;
}

static hy_envelope envelope_of(const hy_piece *piece, const hy_peer *sender) {
  return (hy_envelope){message_of(piece)->whole->piece_context, sender->world_rank,
                       (int)(piece->offset / HY_STAGING_BYTES)};
}

static void on_piece_moved(hy_completion *done, int err) {
  hy_piece *piece = HY_CONTAINER(done, lane, transfer.done)->piece;
  piece->done.run(&piece->done, err);
}

static hy_transfer *prepare_transfer(hy_piece *piece) {
  lane *own = &message_of(piece)->lanes[piece->lane];
  own->piece = piece;
  own->transfer.done.run = on_piece_moved;
  return &own->transfer;
}

static int send_piece(hy_piece *piece) {
  const message *m = message_of(piece);
  hy_envelope envelope = envelope_of(piece, hy_peers.self);
  hy_buffer data = payload_of(piece);
  if (!is_eager(m))
    return hy_transfer_send_piece(prepare_transfer(piece), &data, m->whole->endpoint, envelope);
  /* A packet, because flow control could make a transfer wait for the receive. */
  hy_packet_send(m->whole->endpoint, HY_PACKET_EAGER, &envelope, sizeof envelope, data.address, data.bytes);
  return MPI_SUCCESS;
}

/* Returns the outcome of a piece's receive, as the whole should see it. */
static int check_received(const hy_piece *piece, int err) {
  const message *m = message_of(piece);
  if (m->pipeline.err != MPI_SUCCESS) return MPI_SUCCESS;
  if (err == MPI_ERR_TRUNCATE) return MPI_SUCCESS; /* the whole is truncated, and already says so */
  if (err != MPI_SUCCESS || m->lanes[piece->lane].transfer.status.bytes >= piece->bytes) return err;
  return hy_fail(MPI_ERR_OTHER, "rank %d failed to read the data that it was sending",
                 m->whole->endpoint->peer->world_rank);
}

static void on_piece_received(hy_completion *done, int err) {
  on_piece_moved(done, check_received(HY_CONTAINER(done, lane, transfer.done)->piece, err));
}

static int receive_piece(hy_piece *piece) {
  const message *m = message_of(piece);
  if (piece->offset == 0 && !is_eager(m)) hy_reply_send(m->whole, m->kind, MPI_SUCCESS);
  hy_buffer data = payload_of(piece);
  hy_transfer *transfer = prepare_transfer(piece);
  transfer->done.run = on_piece_received;
  int err = hy_transfer_receive(transfer, &data, envelope_of(piece, m->whole->endpoint->peer));
  return err == HY_PENDING ? err : check_received(piece, err);
}

void hy_pipeline_start(hy_transfer *transfer, bool sending, hy_reply_kind kind) {
  static hy_stage *const send_stages[] = {pack, send_piece, NULL};
  static hy_stage *const receive_stages[] = {receive_piece, unpack, NULL};
  const hy_buffer *data = &transfer->buffer;
  const hy_block_calls *blocks = transfer->endpoint->transport->blocks;
  bool on_device = hy_memory_on_device(data->memory), one_piece = kind == HY_REPLY_CLEAR_TO_SEND;
  bool stays_on_device = hy_transfer_stays_on_device(transfer);
  message *m = hy_allocate_or_abort(sizeof *m);
  m->whole = transfer;
  m->kind = kind;
  m->pipeline =
      (hy_pipeline){.stages = sending ? send_stages : receive_stages,
                    .bytes = transfer->length,
                    .piece_bytes = one_piece ? transfer->length : HY_STAGING_BYTES,
                    .lanes = HY_PIPELINE_LANES,
                    .buffers = !one_piece && ((on_device && !stays_on_device) || !hy_buffer_contiguous(data)),
                    .near = data->memory,
                    .stages_on_device = stays_on_device,
                    .runs_after_failure = true};
  /* A piece on a device may need a pipeline itself, which must not queue behind the one that waits for it. */
  bool is_piece = transfer->done.run == on_piece_moved || transfer->done.run == on_piece_received;
  if (!is_eager(m) && !is_piece)
    m->pipeline.queue = &hy_messaging_of(transfer->endpoint->worker)->pipelines[sending];
  if (!is_eager(m) && on_device && blocks != NULL && !blocks->reaches_devices)
    hy_note_fallback("this UCX has no CUDA support", "use a UCX built with CUDA, and keep cuda in UCX_TLS");
  transfer->step.run = hy_transfer_end_step;
  hy_completion_follow(&transfer->step, hy_pipeline_run(&m->pipeline, &transfer->step));
}
