#include "runtime/diagnosis/stall.h"

#include <inttypes.h>

#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/hang/relay.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/job/services.h"
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/message.h"

enum { MESSAGES_SHOWN = 3, MESSAGES_SEARCHED = 1000, MILLISECOND_NS = 1000 * 1000 };

const char *hy_stall_silent_host;
hy_stall_size_ring hy_stall_sizes[HY_MAX_WORKERS];
static hy_stall_size persistent_sizes[HY_STALL_PERSISTENT_SIZES];
static int64_t persistent_count;

void hy_stall_keep_persistent_size(uint64_t context, int number, int64_t bytes) {
  hy_lock_process();
  persistent_sizes[persistent_count++ % HY_STALL_PERSISTENT_SIZES] =
      (hy_stall_size){hy_stall_call(context, number), bytes};
}

static int world_rank_of(const hy_peer *peer) {
  return peer->job == hy_peers.self->job ? peer->world_rank : -1;
}

static void describe_wait(const hy_stall *about, hy_bytes *text) {
  hy_bytes_format(text, "%s", hy_thread.call);
  if (about->comm != NULL) hy_bytes_format(text, " on %s", hy_comm_label(about->comm));
  if (about->request != NULL && about->kind != HY_STALL_SEND && about->kind != HY_STALL_RECEIVE)
    hy_bytes_format(text, ", for a %s request", about->request->kind->name);
  if (about->kind != HY_STALL_SEND && about->kind != HY_STALL_RECEIVE) return;
  hy_bytes_format(text, about->kind == HY_STALL_SEND ? ", sending" : ", receiving");
  if (about->data != NULL)
    hy_bytes_format(text, " %" PRId64 " bytes of %s memory", about->data->bytes,
                    hy_memory_on_device(about->data->memory) ? "device" : "host");
  if (about->tag == MPI_ANY_TAG)
    hy_bytes_format(text, " with any tag");
  else
    hy_bytes_format(text, " with tag %d", about->tag);
  if (about->rank == MPI_ANY_SOURCE) hy_bytes_format(text, " from any rank");
}

static const hy_comm *comm_with(uint64_t context) {
  HY_LIST_EACH (link, &hy_comms)
    if (HY_CONTAINER(link, hy_comm, link)->context == context) return HY_CONTAINER(link, hy_comm, link);
  return NULL;
}

/* Leaves out the library's own messages, such as those of a collective that this rank has yet to join. */
static void describe_unmatched(hy_bytes *text) {
  int searched = 0, found = 0;
  for (const hy_worker *worker = hy_workers; worker < hy_workers + HY_MAX_WORKERS; worker++) {
    if (hy_messaging_of(worker) == NULL) continue;
    HY_LIST_EACH (link, &hy_messaging_of(worker)->matcher.arrivals) {
      const hy_message *message = HY_CONTAINER(link, hy_message, queued.arrival);
      hy_envelope envelope = message->header.envelope;
      if (searched++ >= MESSAGES_SEARCHED) break;
      const hy_comm *comm =
          envelope.context % HY_STREAMS == HY_STREAM_USER ? comm_with(envelope.context) : NULL;
      if (comm == NULL || found++ >= MESSAGES_SHOWN) continue;
      hy_bytes_format(text, "%s%" PRId64 " bytes from rank %d with tag %d on %s", found > 1 ? "; " : "",
                      message->header.bytes, message->endpoint->peer->world_rank, envelope.tag,
                      hy_comm_label(comm));
    }
  }
  if (found > MESSAGES_SHOWN)
    hy_bytes_format(text, "; and %s%d more", searched > MESSAGES_SEARCHED ? "at least " : "",
                    found - MESSAGES_SHOWN);
}

static void put_text(hy_bytes *record, hy_bytes *text) {
  hy_bytes_put_text(record, hy_bytes_front(text));
  hy_bytes_free(text);
}

static void put_location(hy_bytes *record, const hy_comm *comm) {
  char location[HY_LOCATION_BYTES];
  hy_stack stack;
  hy_stack_of_caller(&stack);
  hy_location_write(&stack, hy_comm_origin(comm), location);
  hy_bytes_put_text(record, location);
}

static void put_pairs(hy_bytes *record, hy_bytes *pairs, int count) {
  hy_bytes_put_number(record, count);
  hy_bytes_append(record, hy_bytes_front(pairs), hy_bytes_size(pairs));
  hy_bytes_free(pairs);
}

static void put_members(hy_bytes *record, const hy_stall *about) {
  hy_bytes pairs = {0};
  int runs = 0;
  const hy_group *groups[2] = {NULL, NULL};
  if (about->kind == HY_STALL_COLLECTIVE && about->comm != NULL) {
    groups[0] = about->comm->group;
    groups[1] = about->comm->remote_group;
  }
  for (int side = 0; side < 2 && groups[side] != NULL; side++) {
    hy_peer *const *peers = groups[side]->peers;
    for (int i = 0, length = 1; i < groups[side]->size && runs < HY_STALL_LIST_LIMIT;
         i += length, length = 1) {
      int first = world_rank_of(peers[i]);
      if (first < 0) continue;
      while (i + length < groups[side]->size && world_rank_of(peers[i + length]) == first + length) length++;
      hy_bytes_put_number(&pairs, first);
      hy_bytes_put_number(&pairs, length);
      runs++;
    }
  }
  put_pairs(record, &pairs, runs);
}

static void put_collectives_begun(hy_bytes *record) {
  hy_bytes pairs = {0};
  int count = 0;
  HY_LIST_EACH (link, &hy_comms) {
    const hy_comm *comm = HY_CONTAINER(link, hy_comm, link);
    if (comm->collectives == 0 || count == HY_STALL_LIST_LIMIT) continue;
    hy_bytes_put_number(&pairs, (int64_t)comm->context);
    hy_bytes_put_number(&pairs, (int64_t)(comm->collectives % HY_STALL_NUMBERS));
    count++;
  }
  put_pairs(record, &pairs, count);
}

static int put_sizes(hy_bytes *pairs, const hy_stall_size *sizes, int64_t count) {
  for (int64_t i = 0; i < count; i++) {
    hy_bytes_put_number(pairs, sizes[i].call);
    hy_bytes_put_number(pairs, sizes[i].bytes);
  }
  return (int)count;
}

static void put_all_sizes(hy_bytes *record) {
  hy_bytes pairs = {0};
  int count = put_sizes(&pairs, persistent_sizes, hy_min(persistent_count, HY_STALL_PERSISTENT_SIZES));
  for (const hy_stall_size_ring *ring = hy_stall_sizes; ring < hy_stall_sizes + HY_MAX_WORKERS; ring++)
    count += put_sizes(&pairs, ring->latest, hy_min((int64_t)ring->count, HY_STALL_SIZES));
  put_pairs(record, &pairs, count);
}

hy_stall hy_stall_describe(const hy_stall *about) {
  hy_stall whole = about != NULL ? *about : (hy_stall){0};
  if (whole.request != NULL && whole.request->kind->describe != NULL)
    whole.request->kind->describe(whole.request, &whole);
  return whole;
}

static void write_record(const hy_stall *given, int64_t idle_ns, hy_bytes *record) {
  hy_stall about = hy_stall_describe(given);
  bool has_peer = (about.kind == HY_STALL_SEND || about.kind == HY_STALL_RECEIVE) && about.rank >= 0;
  /* A wait that the network explains must not count towards a cycle of waits. */
  if (hy_stall_silent_host != NULL) has_peer = false;
  hy_bytes text = {0};
  hy_bytes_put_number(record, idle_ns / MILLISECOND_NS);
  hy_bytes_put_number(record, about.kind);
  hy_bytes_put_number(record, has_peer ? world_rank_of(about.comm->peers[about.rank]) : -1);
  hy_bytes_put_number(record, about.comm != NULL ? (int64_t)about.comm->context : 0);
  hy_bytes_put_number(record, about.kind == HY_STALL_COLLECTIVE ? about.tag : -1);
  hy_bytes_put_number(record, about.request != NULL && about.request->kind->start != NULL);
  describe_wait(&about, &text);
  if (hy_stall_silent_host != NULL)
    hy_bytes_format(&text, " (the network gives no answer from %s)", hy_stall_silent_host);
  put_text(record, &text);
  describe_unmatched(&text);
  put_text(record, &text);
  put_location(record, about.comm);
  put_members(record, &about);
  put_collectives_begun(record);
  put_all_sizes(record);
}

void hy_stall_note(const hy_stall *given, int64_t idle_ns) {
  static HY_THREAD_LOCAL int64_t spoke_ns;
  int64_t now = hy_clock_ns();
  bool same_wait = spoke_ns > now - idle_ns;
  if (idle_ns < (int64_t)HY_STALL_FIRST_MS * MILLISECOND_NS || hy_thread.call == NULL ||
      (same_wait && now - spoke_ns < (int64_t)HY_STALL_PERIOD_MS * MILLISECOND_NS))
    return;
  spoke_ns = now;

  hy_worker_set wanted = hy_lock_want(HY_LOCK_ALL);
  hy_bytes record = {0};
  if (!hy_job_hangs_up()) {
    write_record(given, idle_ns, &record);
    hy_job_tell_stall(&record);
  } else if (hy_relay_is_due(&idle_ns)) {
    write_record(given, idle_ns, &record);
    hy_relay_pass(&record);
  }
  hy_lock_want(wanted);
  hy_bytes_free(&record);
}
