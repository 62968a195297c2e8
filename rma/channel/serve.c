/* The target's side of a channel. Most requests are served straight from their packet. One that has to wait
 * is copied to a queue, and so is every request behind it. */
#include <inttypes.h>
#include <stdlib.h>

#include "rma/channel/channel.h"
#include "rma/network/network.h"
#include "rma/sync/passive.h"
#include "rma/window/directory.h"
#include "runtime/base/error.h"

/* How many pieces that travel separately a window serves at once, whatever the number of origins. */
enum { PIECES_AT_ONCE = 8 };

typedef struct queued {
  hy_link link;
  hy_record record; /* and its payload */
} queued;

typedef enum stage { ADMIT, BEGIN, RECEIVE, APPLY, REPLY, END } stage;

typedef struct hy_server {
  hy_channel *channel;
  hy_link queue;
  hy_layout *layout;
  int64_t layout_bytes;
  bool layout_valid;

  /* The latest access. */
  hy_access whole;
  int flags;
  bool refused;
  unsigned separate_accesses; /* so far, this one included */

  /* The request at the head of the queue. transfer.done resumes it. */
  stage stage;
  hy_access piece;
  int64_t offset; /* of the piece, in an access whose data travels separately */
  hy_link admission_link;
  hy_span operand_staging, result_staging;
  char *short_result;
  hy_type shape; /* stands for the target's layout in a transfer */
  hy_transfer transfer;
  union {
    hy_pending_access pending;
    hy_lock_waiter lock;
  };
} hy_server;

/* Tells the origin, once for each access. What remains of the access is then dropped. */
HY_COLD static void refuse(hy_server *server, int err) {
  if (server->refused) return;
  server->refused = true;
  char cause[MPI_MAX_ERROR_STRING];
  hy_error_cause(err, cause, sizeof cause);
  hy_record notice = {
      .kind = HY_RECORD_REFUSAL, .flags = server->flags, .payload_bytes = strlen(cause), .bytes = err};
  memcpy(hy_channel_append(server->channel, &notice), cause, notice.payload_bytes);
  hy_channel_push(server->channel);
}

static void take_layout(hy_server *server, const hy_record *record) {
  if (record->address == 0) {
    free(server->layout);
    server->layout = record->bytes > 0 ? malloc(record->bytes) : NULL;
    server->layout_bytes = record->bytes;
    server->layout_valid = false;
  }
  HY_ASSERT(record->address >= 0 && record->payload_bytes <= server->layout_bytes - record->address);
  if (server->layout == NULL) return;
  memcpy((char *)server->layout + record->address, record + 1, record->payload_bytes);
  if (record->address + record->payload_bytes == server->layout_bytes)
    server->layout_valid = hy_layout_valid(server->layout, server->layout_bytes);
}

static const void *predefined(uint16_t value, hy_kind kind) {
  return value < HY_PREDEFINED_HANDLES ? hy_object_from_handle((void *)(uintptr_t)value, kind) : NULL;
}

/* Checks the whole access before any of it is touched. */
static void open_access(hy_server *server, const hy_record *record) {
  hy_win *win = server->channel->member->win;
  hy_access *whole = &server->whole;
  server->flags = record->flags;
  server->refused = false;
  if (record->flags & HY_SEPARATE) server->separate_accesses++;
  whole->kind = record->kind;
  whole->bytes = record->bytes;
  whole->owner = win->self;
  if (hy_access_atomic(whole->kind)) {
    whole->op = predefined(record->op, HY_KIND_OP);
    whole->basic = predefined(record->basic, HY_KIND_TYPE);
    HY_ASSERT(whole->basic != NULL &&
              (whole->kind == HY_SWAP ? whole->bytes <= HY_SWAP_BYTES : whole->op != NULL));
  }
  const hy_layout *layout = record->flags & HY_USES_LAYOUT ? server->layout : NULL;
  int err = record->flags & HY_USES_LAYOUT && !server->layout_valid
                ? hy_fail(MPI_ERR_TYPE, "rank %d could not take in the target datatype", win->self->rank)
                : hy_directory_locate(win, record->address, layout, record->bytes, &whole->target);
  if (err != MPI_SUCCESS) refuse(server, err);
}

/* The part of the latest access that the record stands for. Its result has no place yet. */
static void cut_piece(const hy_server *server, const hy_record *record, hy_access *piece) {
  *piece = server->whole;
  piece->operand = hy_span_of_host(record + 1);
  piece->target.offset = record->kind == HY_RECORD_MORE ? record->address : 0;
  if (record->payload_bytes > 0 && piece->kind != HY_SWAP) piece->bytes = record->payload_bytes;
  HY_ASSERT(piece->target.offset >= 0 && piece->bytes <= server->whole.bytes - piece->target.offset);
}

static bool try_access(hy_server *server, const hy_record *record) {
  if (record->kind != HY_RECORD_MORE) open_access(server, record);
  if (server->flags & HY_SEPARATE) return false;
  if (server->refused) return true;
  hy_access piece;
  cut_piece(server, record, &piece);
  if (!hy_access_has_result(piece.kind)) return hy_access_try(&piece);
  hy_record reply = {.kind = HY_RECORD_RESULT, .payload_bytes = piece.bytes};
  piece.result = hy_span_of_host(hy_channel_append(server->channel, &reply));
  if (hy_access_try(&piece)) return true;
  hy_channel_retract(server->channel, &reply);
  return false;
}

/* If it returns false, the request must go on in `advance`. */
static bool try_request(hy_server *server, const hy_record *record) {
  hy_member *origin = server->channel->member;
  switch (record->kind) {
    case HY_RECORD_LAYOUT:
      take_layout(server, record);
      return true;
    case HY_RECORD_WRITE_HALF:
    case HY_RECORD_READ_HALF:
      hy_direct_serve_half(server->channel, record);
      return true;
    case HY_RECORD_ASK_KEYS:
      hy_directory_send_keys(origin, record->address);
      return true;
    case HY_RECORD_ASK_TABLE_KEY:
      hy_network_send_table_key(origin);
      return true;
    case HY_RECORD_LOCK:
      return false;
    case HY_RECORD_UNLOCK:
      hy_epoch_lock_release(origin->win->self, record->address == HY_EPOCH_EXCLUSIVE);
      return true;
    case HY_RECORD_COMPLETE:
      hy_member_count_completion(origin->win->self);
      return true;
    default:
      return try_access(server, record);
  }
}

/* A put's operand and a get's result travel straight to and from the window. */
static bool transfers_in_place(const hy_server *server) {
  return !hy_access_atomic(server->whole.kind) && (server->flags & HY_SEPARATE) != 0;
}

static int admit(hy_server *server) {
  hy_win *win = server->channel->member->win;
  if (!(server->flags & HY_SEPARATE)) return MPI_SUCCESS;
  if (win->pieces_admitted < PIECES_AT_ONCE && hy_list_empty(&win->awaiting_admission)) {
    win->pieces_admitted++;
    return MPI_SUCCESS;
  }
  hy_list_append(&win->awaiting_admission, &server->admission_link);
  return HY_PENDING;
}

static int begin(hy_server *server, const hy_record *record) {
  hy_access *piece = &server->piece;
  if (server->refused) return MPI_SUCCESS;
  cut_piece(server, record, piece);
  if (server->flags & HY_SEPARATE && record->payload_bytes == 0) {
    piece->target.offset = server->offset;
    piece->bytes = hy_min(piece->bytes - server->offset, hy_piece_bytes(piece));
  }
  if (transfers_in_place(server)) return MPI_SUCCESS;
  if (server->flags & HY_OPERAND_SEPARATE) {
    int err = hy_staging_acquire((hy_memory){HY_MEMORY_HOST, 0}, HY_STAGING_BYTES, &server->operand_staging);
    if (err != MPI_SUCCESS) return err;
    piece->operand = server->operand_staging;
  }
  if (server->flags & HY_RESULT_SEPARATE) {
    int err = hy_staging_acquire((hy_memory){HY_MEMORY_HOST, 0}, HY_STAGING_BYTES, &server->result_staging);
    piece->result = server->result_staging;
    return err;
  }
  if (!hy_access_has_result(piece->kind)) return MPI_SUCCESS;
  server->short_result = malloc(piece->bytes);
  piece->result = hy_span_of_host(server->short_result);
  return server->short_result != NULL ? MPI_SUCCESS : hy_fail_memory("an accumulate's result at its target");
}

static void release_staging(hy_span *staging) {
  if (staging->base != NULL) hy_staging_release(staging, HY_STAGING_BYTES);
  staging->base = NULL;
}

/* Returns whether it was the request's last piece. */
static bool end_piece(hy_server *server) {
  release_staging(&server->operand_staging);
  release_staging(&server->result_staging);
  free(server->short_result);
  server->short_result = NULL;
  if (!(server->flags & HY_SEPARATE)) return true;
  server->channel->member->win->pieces_admitted--;
  server->offset += hy_piece_bytes(&server->whole);
  if (server->offset < server->whole.bytes) return false;
  server->offset = 0;
  return true;
}

/* A refused access still takes its operand and sends its result, with no bytes, so that both sides end. */
static hy_buffer buffer_for(hy_server *server, const hy_span *copy) {
  if (server->refused) return hy_buffer_of_bytes(NULL, 0);
  const hy_span *span = transfers_in_place(server) ? &server->piece.target : copy;
  int64_t bytes = server->piece.bytes;
  hy_buffer buffer = hy_buffer_in(span->memory, span->base, span->offset + bytes, hy_type_byte);
  if (span->layout != NULL) {
    server->shape = hy_type_of_layout(span->layout);
    buffer = hy_buffer_in(span->memory, span->base, (span->offset + bytes - 1) / server->shape.size + 1,
                          &server->shape);
  }
  buffer.ordered = true;
  return hy_buffer_range(&buffer, span->offset, bytes);
}

static int receive(hy_server *server) {
  if (!(server->flags & HY_OPERAND_SEPARATE)) return MPI_SUCCESS;
  const hy_member *origin = server->channel->member;
  hy_buffer buffer = buffer_for(server, &server->piece.operand);
  return hy_transfer_receive(
      &server->transfer, &buffer,
      hy_channel_envelope(origin->win, origin->rank, server->separate_accesses - 1, HY_OPERAND_SEPARATE));
}

static int apply(hy_server *server) {
  if (server->refused || transfers_in_place(server) || hy_access_try(&server->piece)) return MPI_SUCCESS;
  return hy_access_start(&server->pending, &server->piece, &server->transfer.done);
}

static int reply(hy_server *server) {
  const hy_member *origin = server->channel->member;
  if (server->flags & HY_RESULT_SEPARATE) {
    hy_buffer buffer = buffer_for(server, &server->piece.result);
    hy_envelope envelope = hy_channel_envelope(origin->win, origin->win->self->rank,
                                               server->separate_accesses - 1, HY_RESULT_SEPARATE);
    return hy_transfer_send(&server->transfer, &buffer, origin->peer, envelope, 0);
  }
  if (server->flags & HY_RESULT_IN_RECORDS && !server->refused) {
    hy_record record = {.kind = HY_RECORD_RESULT, .payload_bytes = server->piece.bytes};
    memcpy(hy_channel_append(server->channel, &record), server->piece.result.base, record.payload_bytes);
  }
  return MPI_SUCCESS;
}

static int run_stage(hy_server *server, const hy_record *record) {
  stage now = server->stage++;
  if (record->kind == HY_RECORD_LOCK) {
    server->stage = END;
    return hy_lock_acquire_for(&server->lock, server->channel->member->win->self,
                               record->address == HY_EPOCH_EXCLUSIVE, &server->transfer.done);
  }
  if (now == ADMIT) return admit(server);
  if (now == BEGIN) return begin(server, record);
  return now == RECEIVE ? receive(server) : now == APPLY ? apply(server) : reply(server);
}

/* Goes on with the head of the queue, whose latest stage ended with `err`. Returns whether it has been
 * served. */
static bool advance(hy_server *server, const hy_record *record, int err) {
  for (; err != HY_PENDING; err = run_stage(server, record)) {
    if (err != MPI_SUCCESS) refuse(server, err);
    if (server->stage != END) continue;
    server->stage = ADMIT;
    if (record->kind == HY_RECORD_LOCK || end_piece(server)) return true;
  }
  return false;
}

static void count_served(hy_channel *channel, const hy_record *record) {
  if (record->kind != HY_RECORD_COMPLETE) channel->served += hy_record_cost(record);
}

static void drain(hy_server *server, int err) {
  queued *head = HY_CONTAINER(server->queue.next, queued, link);
  for (bool served = advance(server, &head->record, err); served;) {
    hy_link *next = head->link.next;
    count_served(server->channel, &head->record);
    server->queue.next = next; /* spelt out, since the static analyser does not follow hy_list_remove */
    next->prev = &server->queue;
    free(head);
    if (next == &server->queue) return;
    head = HY_CONTAINER(next, queued, link);
    served = try_request(server, &head->record) || advance(server, &head->record, MPI_SUCCESS);
  }
}

static void admit_waiting(hy_win *win) {
  while (win->pieces_admitted < PIECES_AT_ONCE && !hy_list_empty(&win->awaiting_admission)) {
    hy_server *server = HY_CONTAINER(win->awaiting_admission.next, hy_server, admission_link);
    hy_list_remove(&server->admission_link);
    win->pieces_admitted++;
    drain(server, MPI_SUCCESS);
    hy_channel_push(server->channel);
  }
}

static void resume(hy_completion *self, int err) {
  hy_server *server = HY_CONTAINER(self, hy_server, transfer.done);
  drain(server, err);
  hy_channel_push(server->channel);
  admit_waiting(server->channel->member->win);
}

HY_COLD static hy_server *create(hy_channel *channel) {
  hy_server *server = hy_allocate_or_abort(sizeof *server);
  server->channel = channel;
  server->transfer.done.run = resume;
  hy_list_init(&server->queue);
  return server;
}

void hy_serve(hy_channel *channel, const hy_record *record) {
  if (HY_UNLIKELY(channel->server == NULL)) channel->server = create(channel);
  hy_server *server = channel->server;
  bool first = hy_list_empty(&server->queue);
  if (first && try_request(server, record)) {
    count_served(channel, record);
    return;
  }
  queued *entry = hy_allocate_or_abort(sizeof *entry + hy_record_size(record));
  memcpy((char *)entry + offsetof(queued, record), record, hy_record_size(record));
  hy_list_append(&server->queue, &entry->link);
  if (first) drain(server, MPI_SUCCESS);
}

bool hy_server_is_idle(const hy_channel *channel) {
  return channel == NULL || channel->server == NULL || hy_list_empty(&channel->server->queue);
}

void hy_server_destroy(hy_server *server) {
  free(server->layout);
  free(server);
}
