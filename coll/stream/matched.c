#include "coll/stream/matched.h"

#include <stdlib.h>

#include "coll/stream/collective.h"
#include "coll/stream/prequest.h"
#include "runtime/p2p/calls/partitioned.h"

static int refuse_host(hy_request *request) {
  (void)request;
  return hy_fail(MPI_ERR_REQUEST,
                 "the request was made under " HY_MATCH_ONCE_HINT
                 ", so only MPIX_Start_enqueue starts it, and only MPIX_Wait_enqueue completes it");
}

static int query(hy_request *request, bool last) {
  (void)last;
  return refuse_host(request);
}

static const hy_request_kind kind = {.name = "stream-ordered", .start = refuse_host, .query = query};

hy_matched *hy_matched_of(hy_request *request) {
  return request->kind == &kind ? (hy_matched *)request : NULL;
}

/* It looks done, so that a wait on the host fails and does not hang. */
void hy_matched_set_started(hy_matched *self, bool started) {
  self->started = self->request.active = self->request.done = started;
  self->request.status = HY_STATUS_EMPTY;
}

/* One that was freed after a failed wait on the host never ends its round, so its memory stays in use. */
static void destroy(hy_object *object) {
  hy_matched *self = (hy_matched *)object;
  self->program->busy += self->started;
  hy_program_retire(self->program);
  hy_request_deinit(&self->request);
  free(self);
}

/* A graph would repeat the set-up, which zeroes the counts of rounds. */
static int create(hy_stream *stream, hy_comm *comm, hy_matched **out) {
  if (hy_device->stream_work->is_capturing(stream->cuda))
    return hy_fail(MPI_ERR_OTHER,
                   "a request cannot be made under " HY_MATCH_ONCE_HINT " while its stream is captured");
  hy_matched *self = *out = hy_allocate_or_abort(sizeof *self);
  HY_ASSERT(comm != NULL);
  hy_request_init(&self->request, &kind, &comm->scope, destroy);
  self->program = hy_program_create(stream, 0, false);
  self->status = HY_STATUS_EMPTY;
  return MPI_SUCCESS;
}

static int deliver(hy_matched *self, int err, hy_request **out) {
  if (err == MPI_SUCCESS)
    *out = &self->request;
  else
    hy_object_release(&self->request.object);
  return err;
}

/* Plain and partitioned requests pair up apart from each other, and from all other messages. */
static int open_pairing(hy_matched *self, hy_pairing_terms *terms, int tag) {
  const hy_comm *comm = terms->comm;
  if (terms->rank == MPI_PROC_NULL) {
    self->status = HY_STATUS_NO_PROCESS;
    return MPI_SUCCESS;
  }
  if (!terms->sending) self->status = (hy_status){.source = terms->rank, .tag = tag};
  terms->envelope = (hy_envelope){
      hy_context_derive_beside(HY_DOMAIN_MATCHED, comm->context, terms->partitioned) | HY_STREAM_PAIRING,
      terms->sending ? comm->rank : terms->rank, tag};
  terms->about = (hy_stall){.kind = terms->sending ? HY_STALL_SEND : HY_STALL_RECEIVE,
                            .comm = comm,
                            .rank = terms->rank,
                            .tag = tag};
  hy_program_hold(self->program, &terms->data.type->object);
  int err = hy_pairing_open(self->program, terms, &self->pairing);
  return err != MPI_SUCCESS ? err : hy_program_set_up(self->program);
}

int hy_matched_p2p(hy_stream *stream, hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                   hy_request **out) {
  if (rank == MPI_ANY_SOURCE)
    return hy_fail(MPI_ERR_RANK, "source is MPI_ANY_SOURCE, which " HY_MATCH_ONCE_HINT " does not allow");
  if (tag == MPI_ANY_TAG && rank != MPI_PROC_NULL)
    return hy_fail(MPI_ERR_TAG, "tag is MPI_ANY_TAG, which " HY_MATCH_ONCE_HINT " does not allow");
  if (mode == HY_BUFFERED)
    return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION,
                   HY_MATCH_ONCE_HINT " does not allow a persistent buffered send");
  hy_matched *self = NULL;
  int err = create(stream, comm, &self);
  if (err != MPI_SUCCESS) return err;
  hy_pairing_terms terms = {.sending = mode != HY_RECEIVING,
                            .synchronous = mode == HY_SYNCHRONOUS,
                            .data = *data,
                            .comm = comm,
                            .rank = rank};
  return deliver(self, open_pairing(self, &terms, tag), out);
}

int hy_matched_partitioned(hy_stream *stream, hy_request *ordinary, hy_request **out) {
  const hy_partitioned *given = hy_partitioned_of(ordinary);
  hy_comm *comm = (hy_comm *)ordinary->scope;
  hy_matched *self = NULL;
  int err = create(stream, comm, &self);
  if (err != MPI_SUCCESS) {
    hy_object_release(&ordinary->object);
    return err;
  }
  self->partitioned = ordinary;
  hy_program_own(self->program, hy_schedule_release_object, ordinary);
  hy_pairing_terms terms = {.sending = given->sending,
                            .partitioned = true,
                            .partitions = given->partitions,
                            .data = given->data,
                            .comm = comm,
                            .rank = given->rank};
  return deliver(self, open_pairing(self, &terms, given->tag), out);
}

int hy_matched_collective(hy_stream *stream, const hy_coll_call *call, hy_request **out) {
  hy_matched *self = NULL;
  int err = create(stream, call->comm, &self);
  if (err != MPI_SUCCESS) return err;
  err = hy_collective_translate(self->program, call, &self->settled);
  *out = self->settled ? &self->request : NULL;
  if (*out == NULL) hy_object_release(&self->request.object);
  return err;
}

/* Without a mailbox, the ordinary request carries the partitions. */
static int settle_partitioned(hy_matched *self) {
  const hy_mailbox *mailbox = self->pairing != NULL ? hy_pairing_mailbox(self->pairing) : NULL;
  int err = hy_prequest_attach(hy_partitioned_of(self->partitioned), self->program, mailbox, &self->prequest);
  if (err != MPI_SUCCESS || mailbox != NULL) return err != MPI_SUCCESS ? err : hy_pairing_add(self->pairing);
  hy_relayed relayed = {self->partitioned, MPI_STATUS_IGNORE};
  HY_APPEND(hy_program_last_phase(self->program)->relayed, relayed);
  return MPI_SUCCESS;
}

int hy_matched_settle(hy_matched *self) {
  if (self->settled) return MPI_SUCCESS;
  int err = self->pairing != NULL ? hy_pairing_settle(self->pairing) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  if (self->partitioned != NULL)
    err = settle_partitioned(self);
  else if (self->pairing != NULL)
    err = hy_pairing_add(self->pairing);
  if (self->status.source >= 0) self->status.bytes = hy_pairing_bytes(self->pairing);
  self->settled = err == MPI_SUCCESS;
  return err;
}
