#include "rma/channel/channel.h"

#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/copy.h"
#include "runtime/base/memory/pool.h"

typedef struct packet_head {
  uint32_t slot;
  int32_t rank;
  uint64_t served;
} packet_head;

enum { OUTBOX_BYTES = HY_PACKET_BYTES - sizeof(packet_head) };
_Static_assert(sizeof(hy_record) + HY_RECORD_PAYLOAD <= OUTBOX_BYTES, "any record fits in a packet");

static hy_pool outboxes = HY_POOL_INIT(OUTBOX_BYTES);

hy_channel *hy_channel_create(hy_member *member) {
  hy_channel *channel = hy_allocate_or_abort(sizeof *channel);
  channel->member = member;
  hy_list_init(&channel->operations);
  hy_list_init(&channel->fetches);
  member->channel = channel;
  return channel;
}

void hy_channel_destroy(hy_member *member) {
  hy_channel *channel = member->channel;
  if (channel == NULL) return;
  if (channel->outbox != NULL) hy_pool_release(&outboxes, channel->outbox);
  if (channel->described != NULL) hy_object_release(&channel->described->object);
  if (channel->server != NULL) hy_server_destroy(channel->server);
  free(channel);
  member->channel = NULL;
}

static packet_head next_head(hy_channel *channel) {
  channel->reported = channel->served;
  return (packet_head){channel->member->card.slot, channel->member->win->self->rank, channel->served};
}

void hy_channel_push(hy_channel *channel) {
  size_t filled = channel->filled;
  if (filled == 0 && channel->reported == channel->served) return;
  hy_peer *peer = channel->member->peer;
  packet_head head = next_head(channel);
  packet_head *packet = hy_packet_reserve(peer, sizeof head + filled);
  if (HY_LIKELY(packet != NULL)) {
    hy_copy_bytes(packet + 1, channel->outbox, filled);
    *packet = head;
    hy_packet_commit(peer, HY_PACKET_RMA, sizeof head + filled);
  } else {
    hy_packet_send(peer, HY_PACKET_RMA, &head, sizeof head, channel->outbox, filled);
  }
  if (channel->outbox != NULL) hy_pool_release(&outboxes, channel->outbox);
  channel->outbox = NULL;
  channel->filled = 0;
}

static void count_request(hy_channel *channel, const hy_record *record) {
  channel->requested += hy_record_cost(record);
  hy_channel_mark_busy(channel);
}

bool hy_channel_stream(hy_channel *channel, const hy_record *record, const hy_span *from) {
  hy_peer *peer = channel->member->peer;
  size_t bytes = sizeof(packet_head) + hy_record_size(record);
  hy_channel_push(channel);
  packet_head *packet = hy_packet_reserve(peer, bytes);
  if (packet == NULL) return false;
  hy_packet_fill(peer, (char *)(packet + 1) + sizeof *record, from, record->payload_bytes);
  memcpy(packet + 1, record, sizeof *record);
  *packet = next_head(channel);
  hy_packet_commit(peer, HY_PACKET_RMA, bytes);
  count_request(channel, record);
  return true;
}

void *hy_channel_append(hy_channel *channel, const hy_record *record) {
  size_t size = hy_record_size(record);
  if (channel->filled + size > OUTBOX_BYTES) hy_channel_push(channel);
  if (channel->outbox == NULL) channel->outbox = hy_pool_acquire(&outboxes);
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

void hy_channel_tell(hy_member *member, hy_record_kind kind, int64_t address) {
  hy_channel_request(hy_channel_of(member), kind, address);
}

void hy_channel_await(hy_channel *channel, uint64_t mark) {
  if (channel->acknowledged >= mark) return;
  hy_channel_push(channel);
  HY_WAIT_UNTIL(channel->acknowledged >= mark);
}

void hy_channel_lock(hy_member *member, hy_epoch epoch) {
  hy_channel *channel = hy_channel_of(member);
  member->epoch = epoch;
  channel->locked_at = hy_channel_request(channel, HY_RECORD_LOCK, epoch);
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
    case HY_RECORD_GRANT:
      hy_grant_accept(member, (const hy_grant_text *)(record + 1), record->payload_bytes);
      break;
    case HY_RECORD_REVOKE:
      hy_grant_revoke(member, record->address);
      break;
    default:
      HY_ASSERT(record->kind == HY_RECORD_RETURN);
      member->win->revocations--;
  }
}

void hy_channel_receive(hy_peer *from, const void *data, size_t bytes) {
  const packet_head *head = data;
  hy_win *win = hy_win_in_slot(head->slot);
  /* Only a program whose epochs do not match leaves a packet behind for a window that is gone. */
  if (win == NULL || (unsigned)head->rank >= (unsigned)win->size || win->members[head->rank].peer != from)
    return;
  hy_channel *channel = hy_channel_of(&win->members[head->rank]);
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
