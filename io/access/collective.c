/* A collective access: the ranks compare their regions, aggregate if that is faster, and agree on the
 * outcome. */
#include <stdlib.h>

#include "coll/calls/call.h"
#include "io/access/exchange.h"
#include "runtime/base/error.h"

enum {
  /* Runs at least this long are moved as fast by the rank that has them. */
  LONG_LOCAL_RUN_BYTES = 16 * 1024,
  LONG_REMOTE_RUN_BYTES = 1 << 20,
  /* From the page cache, reading this many times one's own data is quicker than an exchange. */
  LOCAL_OVERREAD = 4,
};

typedef struct collective {
  hy_io_exchange exchange;
  hy_io_summary own;
  int64_t worst; /* the highest error class of all ranks */
  hy_completion step;
  hy_request *request;
  void (*next)(struct collective *self);
} collective;

static void on_step_done(hy_completion *step, int err) {
  collective *c = HY_CONTAINER(step, collective, step);
  hy_io_note(c->exchange.access, err);
  hy_object_release(&c->request->object);
  c->next(c);
}

static void await(collective *c, const hy_coll_call *call, void (*next)(collective *)) {
  if (hy_coll_start(call, &c->request) != MPI_SUCCESS)
    hy_fatal("cannot start a step of a collective file access");
  c->next = next;
  c->step.run = on_step_done;
  hy_completion_follow(&c->step, hy_request_then(c->request, &c->step));
}

static void arrived(hy_completion *self, int err) {
  hy_sequence *sequence = HY_CONTAINER(self, hy_io_message, transfer.done)->sequence;
  sequence->resume.run(&sequence->resume, err);
}

int hy_io_message_start(hy_io_message *message, hy_sequence *sequence, bool sending, int rank, int tag,
                        hy_buffer data) {
  const hy_comm *comm = sequence->access->file->comm;
  hy_envelope envelope = {comm->context | HY_STREAM_FILE, sending ? comm->rank : rank, tag};
  message->sequence = sequence;
  message->transfer.done.run = arrived;
  data.ordered = true;
  return sending ? hy_transfer_send(&message->transfer, &data, comm->peers[rank], envelope, 0)
                 : hy_transfer_receive(&message->transfer, &data, envelope);
}

hy_region hy_domain_share(const hy_io_exchange *exchange, int aggregator, int64_t *index) {
  const hy_region *region = &exchange->access->region;
  *index = hy_region_before(region, hy_domain_start(exchange, aggregator));
  return hy_region_part(region, *index,
                        hy_region_before(region, hy_domain_start(exchange, aggregator + 1)) - *index);
}

static void begin(hy_io *access);

/* Lets the file's next collective access start, and returns this one. */
static hy_io *leave(collective *c) {
  hy_io *access = c->exchange.access;
  hy_link *queue = &access->file->collectives;
  free(c->exchange.summaries);
  free(c);
  hy_list_remove(&access->link);
  if (!hy_list_empty(queue)) begin(HY_CONTAINER(queue->next, hy_io, link));
  return access;
}

static void agreed(collective *c) {
  hy_io *access = c->exchange.access;
  if (access->err == MPI_SUCCESS && c->worst != MPI_SUCCESS)
    hy_io_note(access, hy_fail((int)c->worst, "the access to \"%s\" failed on another rank",
                               access->file->disk.name));
  hy_io_complete(leave(c));
}

/* This also keeps a writer from returning before the aggregators have written its data. */
static void agree(hy_join *join) {
  collective *c = HY_CONTAINER(join, collective, exchange.join);
  c->worst = c->exchange.access->err;
  hy_coll_call call = {.kind = HY_COLL_ALLREDUCE,
                       .comm = c->exchange.access->file->comm,
                       .op = MPI_MAX,
                       .send = {.address = MPI_IN_PLACE},
                       .receive = {.address = &c->worst, .count = 1, .datatype = MPI_INT64_T}};
  await(c, &call, agreed);
}

/* Sums up the summaries, and cuts the domains. Returns false if independent accesses would be faster. */
static bool plan(hy_io_exchange *exchange) {
  const hy_file *file = exchange->access->file;
  const hy_buffering *buffering = &exchange->summaries[0].buffering;
  hy_io_summary all = {.low = INT64_MAX};
  double spans = 0;
  int busy = 0;
  for (const hy_io_summary *summary = exchange->summaries; summary < exchange->summaries + file->comm->size;
       summary++) {
    if (summary->bytes == 0) continue;
    all = (hy_io_summary){hy_min(all.low, summary->low), hy_max(all.high, summary->high),
                          all.bytes + summary->bytes, all.runs + summary->runs,
                          .independent = all.independent | summary->independent};
    spans += (double)(summary->high - summary->low);
    busy++;
  }
  bool local = exchange->summaries[0].local;
  bool interleaved = spans > (double)(all.high - all.low) && all.runs > busy;
  if (!buffering->enabled || all.independent || busy < 2 ||
      all.bytes / all.runs >= (local ? LONG_LOCAL_RUN_BYTES : LONG_REMOTE_RUN_BYTES))
    return false;
  if (local && !hy_io_writes(exchange->access) && spans <= LOCAL_OVERREAD * (double)all.bytes) return false;
  if (!interleaved && local) return false;
  exchange->aggregators = (int)buffering->aggregators;
  exchange->origin = all.low - all.low % buffering->block_bytes;
  exchange->domain_bytes =
      hy_round_up((all.high - exchange->origin - 1) / exchange->aggregators + 1, buffering->block_bytes);
  exchange->chunk_bytes = buffering->chunk_bytes;
  return true;
}

static void compared(collective *c) {
  hy_io_exchange *exchange = &c->exchange;
  for (int rank = 0; rank < exchange->access->file->comm->size; rank++)
    c->worst = hy_max(c->worst, exchange->summaries[rank].err);
  if (c->worst != MPI_SUCCESS) {
    agreed(c);
    return;
  }
  if (!plan(exchange)) {
    hy_io_start_independent(leave(c));
    return;
  }
  int rank = exchange->access->file->comm->rank;
  exchange->join = (hy_join){1, agree};
  for (int aggregator = 0; aggregator < exchange->aggregators; aggregator++)
    if (hy_aggregator_rank(exchange, aggregator) != rank && hy_domain_is_used_by(exchange, aggregator, rank))
      hy_contribute(exchange, aggregator);
  for (int aggregator = 0; aggregator < exchange->aggregators; aggregator++)
    if (hy_aggregator_rank(exchange, aggregator) == rank) hy_aggregate(exchange, aggregator);
  hy_join_release(&exchange->join);
}

static void compare(hy_completion *self, int err) {
  hy_io *access = HY_CONTAINER(self, hy_io, step);
  const hy_file *file = access->file;
  const hy_region *region = &access->region;
  hy_io_note(access, err);
  collective *c = hy_allocate_or_abort(sizeof *c);
  c->exchange.access = access;
  c->exchange.summaries = hy_allocate_or_abort(file->comm->size * sizeof(hy_io_summary));
  if (access->err == MPI_SUCCESS && region->bytes > 0)
    c->own = (hy_io_summary){hy_region_position(region, 0), hy_region_position(region, region->bytes - 1) + 1,
                             region->bytes, hy_region_runs(region),
                             .independent = !region->ascending || file->atomic};
  c->own.local = file->disk.local && file->nodes == 1;
  c->own.err = access->err;
  c->own.buffering = file->buffering;
  hy_coll_call call = {
      .kind = HY_COLL_ALLGATHER,
      .comm = file->comm,
      .send = {.address = &c->own, .count = sizeof(hy_io_summary), .datatype = MPI_BYTE},
      .receive = {.address = c->exchange.summaries, .count = sizeof(hy_io_summary), .datatype = MPI_BYTE}};
  await(c, &call, compared);
}

static void begin(hy_io *access) {
  access->step.run = compare;
  hy_completion_follow(&access->step, hy_memory_order(access->memory.memory, &access->step));
}

void hy_io_start_collective(hy_io *access) {
  hy_link *queue = &access->file->collectives;
  hy_list_append(queue, &access->link);
  if (queue->next == &access->link) begin(access);
}
