/* The origin's side of an access that the target carries out. */
#include "rma/access/host.h"
#include "rma/channel/channel.h"
#include "runtime/base/error.h"
#include "runtime/base/trace.h"

enum {
  /* An origin's credit bounds the cost of its requests that the target has yet to serve. The origins share a
   * total, within these limits for each. */
  TOTAL_CREDIT_BYTES = 16 << 20,
  LEAST_CREDIT_BYTES = 16 << 10,
  MOST_CREDIT_BYTES = 512 << 10,
  /* They share another total for the layouts that a target keeps between accesses, with the same least. */
  TOTAL_LAYOUT_BYTES = 64 << 20,
  /* A stream has some pieces, so that both sides soon work at once. */
  PIECES = 3,
  LONGEST_PIECE_BYTES = 32 << 10,
  PIECE_OVERHEAD_BYTES = 64,
  /* Inside a node a packet is cheap, so the target may as well start on a short batch. */
  NODE_BATCH_BYTES = 384,
};

static int64_t credit(const hy_win *win) {
  return hy_min(hy_max(TOTAL_CREDIT_BYTES / win->size, LEAST_CREDIT_BYTES), MOST_CREDIT_BYTES);
}

static bool has_room(const hy_channel *channel) {
  return (int64_t)(channel->requested - channel->acknowledged) < credit(channel->member->win) &&
         hy_list_empty(&channel->endpoint->backlog);
}

static void send_layout(hy_channel *channel, hy_type *type) {
  if (channel->layout_at_target == type) return;
  int64_t bytes = hy_layout_bytes(type->layout);
  for (int64_t at = 0; at < bytes; at += HY_RECORD_PAYLOAD) {
    hy_record record = {.kind = HY_RECORD_LAYOUT,
                        .payload_bytes = hy_min(bytes - at, HY_RECORD_PAYLOAD),
                        .address = at,
                        .bytes = bytes};
    HY_WAIT_UNTIL(has_room(channel));
    memcpy(hy_channel_append(channel, &record), (const char *)type->layout + at, record.payload_bytes);
  }
  hy_object_acquire(&type->object);
  if (channel->layout_at_target != NULL) hy_object_release(&channel->layout_at_target->object);
  channel->layout_at_target = type;
}

/* The target serves requests in order, so it has finished with the layout when it reads this. */
static void withdraw_long_layout(hy_channel *channel) {
  hy_type *type = channel->layout_at_target;
  int64_t share = hy_max(TOTAL_LAYOUT_BYTES / channel->member->win->size, LEAST_CREDIT_BYTES);
  if ((int64_t)hy_layout_bytes(type->layout) <= share) return;
  hy_channel_append(channel, &(hy_record){.kind = HY_RECORD_LAYOUT});
  channel->layout_at_target = NULL;
  hy_object_release(&type->object);
}

/* An operand streams through long packets, so that the target reduces one piece while the origin writes the
 * next. Between nodes that also saves the request a packet of its own, and is for operands that need not
 * wait. */
static int choose_flags(const hy_access *access, bool to_device) {
  bool has_operand = hy_access_has_operand(access->kind), has_result = hy_access_has_result(access->kind);
  bool on_host = !hy_memory_on_device(access->operand.memory) && !hy_memory_on_device(access->result.memory);
  bool suits_packets =
      access->owner->control != NULL || (access->owner->peer->transport->max_packet_bytes > HY_PACKET_BYTES &&
                                         !has_result && access->bytes <= credit(access->owner->win));
  bool streams = has_operand && on_host && !to_device && suits_packets;
  bool in_records = streams || access->bytes <= HY_RECORD_PAYLOAD;
  int flags = access->target.layout != NULL ? HY_USES_LAYOUT : 0;
  if (has_operand && (!in_records || hy_memory_on_device(access->operand.memory)))
    flags |= HY_OPERAND_SEPARATE;
  if (has_result)
    flags |=
        in_records && !hy_memory_on_device(access->result.memory) ? HY_RESULT_IN_RECORDS : HY_RESULT_SEPARATE;
  return flags;
}

static void end_piece(hy_piece_stream *stream, int err) {
  /* A target that refuses the access sends no bytes. Its notice, with the cause, comes first. */
  if (err == MPI_SUCCESS && !stream->sends && stream->transfer.status.bytes == 0) err = MPI_ERR_RMA_RANGE;
  hy_operation_add(stream->operation, err);
  stream->rest.ordered = true;
}

static int start_piece(hy_piece_stream *stream) {
  int64_t bytes = hy_min(stream->rest.bytes, stream->piece_bytes);
  hy_buffer piece = hy_buffer_range(&stream->rest, 0, bytes);
  stream->rest = hy_buffer_range(&stream->rest, bytes, stream->rest.bytes - bytes);
  if (!stream->sends) return hy_transfer_receive(&stream->transfer, &piece, stream->envelope);
  return hy_transfer_send(&stream->transfer, &piece, stream->operation->channel->member->peer,
                          stream->envelope, 0);
}

/* Goes on after a piece that failed too, since the target expects them all. */
static void continue_stream(hy_completion *self, int err) {
  hy_piece_stream *stream = HY_CONTAINER(self, hy_piece_stream, transfer.done);
  for (; err != HY_PENDING; err = start_piece(stream)) {
    end_piece(stream, err);
    if (stream->rest.bytes > 0) continue;
    hy_operation_end_part(stream->operation, MPI_SUCCESS);
    return;
  }
}

static void start_stream(hy_operation *operation, const hy_rma_call *call, int flag) {
  const hy_member *target = call->access.owner;
  bool sends = flag == HY_OPERAND_SEPARATE;
  hy_piece_stream *stream = sends ? &operation->operand_stream : &operation->result_stream;
  stream->transfer.done.run = continue_stream;
  stream->operation = operation;
  stream->sends = sends;
  stream->rest = hy_buffer_range(sends ? call->operand : call->result, 0, call->access.bytes);
  stream->piece_bytes = hy_piece_bytes(&call->access);
  stream->envelope = hy_channel_envelope(target->win, sends ? target->win->self->rank : target->rank,
                                         operation->channel->separate_accesses, flag);
  int started = start_piece(stream);
  if (started != HY_PENDING && started != MPI_SUCCESS) {
    hy_operation_add(operation, started);
    return;
  }
  hy_operation_add(operation, HY_PENDING);
  hy_completion_follow(&stream->transfer.done, started);
}

static void start_parts(hy_operation *operation, const hy_rma_call *call, int flags) {
  /* Other origins may wait behind this one's pieces, so those must move while the application computes. */
  if (flags & HY_SEPARATE) hy_operation_add(operation, hy_win_hold_progress_thread(call->access.owner->win));
  if (flags & HY_OPERAND_SEPARATE && operation->err == MPI_SUCCESS)
    start_stream(operation, call, HY_OPERAND_SEPARATE);
  if (operation->err != MPI_SUCCESS) return;
  if (flags & HY_RESULT_SEPARATE) {
    start_stream(operation, call, HY_RESULT_SEPARATE);
  } else if (flags & HY_RESULT_IN_RECORDS) {
    operation->result = call->access.result;
    operation->result_bytes = call->access.bytes;
    hy_list_append(&operation->channel->fetches, &operation->fetch_link);
    hy_operation_add(operation, HY_PENDING);
  }
}

static void send_records(hy_channel *channel, const hy_rma_call *call, int flags) {
  const hy_access *access = &call->access;
  hy_record record = {.kind = access->kind, .flags = flags, .address = call->address, .bytes = access->bytes};
  int64_t total = flags & HY_OPERAND_SEPARATE ? 0 : hy_access_operand_bytes(access);
  if (hy_access_atomic(access->kind)) {
    record.op = access->op != NULL ? access->op->object.number : 0;
    record.basic = access->basic->object.number;
  }
  if (flags & HY_SEPARATE) channel->separate_accesses++;
  hy_span from = access->operand;
  if (total <= HY_RECORD_PAYLOAD) {
    record.payload_bytes = total;
    hy_span payload = hy_span_of_host(hy_channel_append(channel, &record));
    hy_copy_on_host(&payload, &from, total);
    return;
  }
  /* A piece that fetches is answered by one record. */
  int64_t room = channel->member->peer->transport->max_packet_bytes - PIECE_OVERHEAD_BYTES;
  int64_t piece =
      hy_min(hy_max(hy_round_up(total / PIECES, HY_CACHE_LINE), HY_RECORD_PAYLOAD), LONGEST_PIECE_BYTES);
  if (piece > room || channel->member->control == NULL) piece = room;
  if (flags & HY_RESULT_IN_RECORDS) piece = HY_RECORD_PAYLOAD;
  if (hy_access_atomic(access->kind)) piece -= piece % access->basic->size;
  while (from.offset < total) {
    record.payload_bytes = hy_min(piece, total - from.offset);
    HY_WAIT_UNTIL(has_room(channel) && hy_channel_stream(channel, &record, &from));
    from.offset += record.payload_bytes;
    record.kind = HY_RECORD_MORE;
    record.address = from.offset;
  }
}

int hy_request_access(const hy_rma_call *call, bool to_device, const char *reason) {
  const hy_access *access = &call->access;
  hy_member *target = access->owner;
  hy_channel *channel = hy_channel_of(target);
  bool atomic = hy_access_atomic(access->kind);
  hy_trace(HY_PATH_RMA_REQUEST, target->peer->index, access->bytes, reason);
  if (access->kind == HY_GET) hy_operation_await_room(target); /* a long one takes no credit */
  HY_WAIT_UNTIL(!channel->streaming && has_room(channel) &&
                (!atomic || hy_list_empty(&target->pending_accumulates)));
  bool alone = channel->acknowledged == channel->requested;
  channel->streaming = true;
  int flags = choose_flags(access, to_device);
  if (flags & HY_USES_LAYOUT) send_layout(channel, call->target_type);
  hy_operation *operation = (flags & ~HY_USES_LAYOUT) != 0 ? hy_operation_create(target, call, NULL) : NULL;
  if (operation != NULL) start_parts(operation, call, flags);
  if (operation == NULL || operation->err == MPI_SUCCESS) send_records(channel, call, flags);
  if (flags & HY_USES_LAYOUT) withdraw_long_layout(channel);
  channel->streaming = false;
  if (atomic) channel->updated_at = channel->requested;
  size_t batch_bytes = target->control != NULL ? NODE_BATCH_BYTES : HY_RECORD_PAYLOAD;
  if (alone || channel->filled >= batch_bytes || (flags & HY_SEPARATE) != 0) hy_channel_push(channel);
  return operation != NULL ? hy_operation_launch(operation) : MPI_SUCCESS;
}

static hy_operation *oldest_fetch(const hy_channel *channel) {
  HY_ASSERT(!hy_list_empty(&channel->fetches));
  return HY_CONTAINER(channel->fetches.next, hy_operation, fetch_link);
}

static void end_fetch(hy_operation *operation, int err) {
  hy_list_remove(&operation->fetch_link);
  hy_operation_end_part(operation, err);
}

void hy_request_take_result(hy_channel *channel, const hy_record *record) {
  hy_operation *operation = oldest_fetch(channel);
  hy_span payload = hy_span_of_host(record + 1);
  HY_ASSERT(record->payload_bytes <= operation->result_bytes - operation->result.offset);
  hy_copy_on_host(&operation->result, &payload, record->payload_bytes);
  operation->result.offset += record->payload_bytes;
  if (operation->result.offset == operation->result_bytes) end_fetch(operation, MPI_SUCCESS);
}

void hy_request_take_refusal(hy_channel *channel, const hy_record *record) {
  int err = hy_fail((int)record->bytes, "%.*s", (int)record->payload_bytes, (const char *)(record + 1));
  if (record->flags & HY_RESULT_IN_RECORDS)
    end_fetch(oldest_fetch(channel), err);
  else if (!(record->flags & HY_RESULT_SEPARATE))
    hy_win_note_error(channel->member->win, err);
}
