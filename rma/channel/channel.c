#include "rma/channel/channel.h"

#include <stdlib.h>

#include "rma/network/network.h"
#include "runtime/base/error.h"
#include "runtime/base/memory/copy.h"

_Static_assert(sizeof(hy_record) + HY_RECORD_PAYLOAD <= HY_OUTBOX_BYTES, "any record fits in a packet");

static hy_pool *outboxes(const hy_channel *channel) { return &channel->member->win->state->outboxes; }

hy_channel *hy_channel_create(hy_member *member) {
  hy_channel *channel = hy_allocate_or_abort(sizeof *channel);
  channel->member = member;
  channel->endpoint = hy_endpoint_to(member->win->scope.worker, member->peer);
  hy_list_init(&channel->operations);
  hy_list_init(&channel->fetches);
  member->channel = channel;
  return channel;
}

void hy_channel_destroy(hy_member *member) {
  hy_channel *channel = member->channel;
  if (channel == NULL) return;
  if (channel->outbox != NULL) hy_pool_release(outboxes(channel), channel->outbox);
  if (channel->layout_at_target != NULL) hy_object_release(&channel->layout_at_target->object);
  if (channel->server != NULL) hy_server_destroy(channel->server);
  free(channel);
  member->channel = NULL;
}

static hy_packet_header next_head(hy_channel *channel) {
  channel->reported = channel->served;
  return (hy_packet_header){channel->member->info.id, channel->member->win->self->rank, channel->served};
}

void hy_channel_push(hy_channel *channel) {
  size_t filled = channel->filled;
  if (filled == 0 && channel->reported == channel->served) return;
  hy_endpoint *to = channel->endpoint;
  hy_packet_header head = next_head(channel);
  hy_packet_header *packet = hy_packet_reserve(to, sizeof head + filled);
  if (HY_LIKELY(packet != NULL)) {
    hy_copy_bytes(packet + 1, channel->outbox, filled);
    *packet = head;
    hy_packet_commit(to, HY_PACKET_RMA, sizeof head + filled);
  } else {
    hy_packet_send(to, HY_PACKET_RMA, &head, sizeof head, channel->outbox, filled);
  }
  if (channel->outbox != NULL) hy_pool_release(outboxes(channel), channel->outbox);
  channel->outbox = NULL;
  channel->filled = 0;
}

static void count_request(hy_channel *channel, const hy_record *record) {
  channel->requested += hy_record_cost(record);
  hy_channel_mark_busy(channel);
}

bool hy_channel_stream(hy_channel *channel, const hy_record *record, const hy_span *from) {
  hy_endpoint *to = channel->endpoint;
  size_t bytes = sizeof(hy_packet_header) + hy_record_size(record);
  hy_channel_push(channel);
  hy_packet_header *packet = hy_packet_reserve(to, bytes);
  if (packet == NULL) return false;
  hy_packet_fill(to, (char *)(packet + 1) + sizeof *record, from, record->payload_bytes);
  memcpy(packet + 1, record, sizeof *record);
  *packet = next_head(channel);
  hy_packet_commit(to, HY_PACKET_RMA, bytes);
  count_request(channel, record);
  return true;
}

void *hy_channel_append(hy_channel *channel, const hy_record *record) {
  size_t size = hy_record_size(record);
  if (channel->filled + size > HY_OUTBOX_BYTES) hy_channel_push(channel);
  if (channel->outbox == NULL) channel->outbox = hy_pool_acquire(outboxes(channel));
  if (channel->outbox == NULL) hy_fatal("out of memory for a one-sided request");
  char *place = channel->outbox + channel->filled;
  memset(place + size - sizeof(uint64_t), 0, sizeof(uint64_t));
  memcpy(place, record, sizeof *record);
  channel->filled += size;
  if (record->kind < HY_RECORD_COMPLETE) count_request(channel, record);
  return place + sizeof *record;
}

HY_NOINLINE uint64_t hy_channel_request(hy_channel *channel, hy_record_kind kind, int64_t address) {
  hy_channel_append(channel, &(hy_record){.kind = kind, .address = address});
  hy_channel_push(channel);
  return channel->requested;
}

void hy_channel_notify(hy_member *member, hy_record_kind kind, int64_t address) {
  hy_channel_request(hy_channel_of(member), kind, address);
}

void hy_channel_await(hy_channel *channel, uint64_t position) {
  if (channel->acknowledged >= position) return;
  hy_channel_push(channel);
  HY_WAIT_UNTIL(channel->acknowledged >= position);
}

static void take_notice(hy_channel *channel, const hy_record *record) {
  hy_member *member = channel->member;
  switch (record->kind) {
    case HY_RECORD_RESULT:
      hy_request_take_result(channel, record);
      break;
    case HY_RECORD_REFUSAL:
      hy_request_take_refusal(channel, record);
      break;
    case HY_RECORD_HALF_FAILED:
      channel->halves_fail = true;
      break;
    case HY_RECORD_POST:
      member->posts++;
      break;
    case HY_RECORD_KEYS:
      hy_remote_add(member, (const hy_region_keys *)(record + 1), record->payload_bytes);
      break;
    case HY_RECORD_TABLE_KEY:
      hy_network_take_table_key(member, record + 1, record->payload_bytes);
      break;
    case HY_RECORD_TABLE_READ:
      hy_directory_take_report(member, record->address);
      break;
    case HY_RECORD_REVOKE:
      hy_remote_revoke(member, record->address);
      break;
    default:
      HY_ASSERT(record->kind == HY_RECORD_REVOKED);
      member->win->revocations--;
  }
}

void hy_channel_receive(hy_endpoint *from, const void *data, size_t bytes) {
  const hy_packet_header *head = data;
  hy_win *win = hy_rma_find_window(hy_rma_state_of(from->worker), head->window_id);
  /* Only a program whose epochs do not match leaves a packet behind for a window that is gone. */
  if (win == NULL || (unsigned)head->rank >= (unsigned)win->size ||
      win->comm->peers[head->rank] != from->peer)
    return;
  hy_channel *channel = hy_channel_of(hy_member_of(win, head->rank));
  for (size_t at = sizeof *head; at + sizeof(hy_record) <= bytes;) {
    const hy_record *record = (const hy_record *)((const char *)data + at);
    at += hy_record_size(record);
    HY_ASSERT(at <= bytes);
    if (record->kind <= HY_RECORD_COMPLETE)
      hy_serve(channel, record);
    else
      take_notice(channel, record);
  }
  channel->acknowledged = head->served;
  hy_channel_push(channel);
}
