/* Joins two groups into an inter-communicator, and merges one again. */
#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "coll/comm/identity.h"
#include "runtime/object/check.h"
#include "runtime/p2p/awaited.h"
#include "transports/ip/choice.h"
#include "transports/transports.h"

/* How the two leaders reach each other. */
typedef struct bridge {
  int err; /* from the arguments that count at the leader only */
  hy_peer *peer;
  hy_envelope out, in;
} bridge;

static int swap(const bridge *across, hy_buffer out, hy_buffer in) {
  hy_awaited send = {.transfer.done.run = hy_awaited_end}, receive = {.transfer.done.run = hy_awaited_end};
  receive.outcome = hy_transfer_receive(&receive.transfer, &in, across->in);
  send.outcome = hy_transfer_send(&send.transfer, &out, across->peer, across->out, 0);
  HY_WAIT_UNTIL(send.outcome != HY_PENDING && receive.outcome != HY_PENDING);
  return send.outcome != MPI_SUCCESS ? send.outcome : receive.outcome;
}

typedef struct greeting {
  uint64_t context;
  int size, err;
} greeting;

/* The leader's part. Returns what its own group needs to know. */
static greeting greet(const bridge *across, int size) {
  greeting own = {hy_context_invent(), size, MPI_SUCCESS}, theirs = {0, 0, across->err};
  if (across->err != MPI_SUCCESS) return theirs;
  int err = swap(across, hy_buffer_of_bytes(&own, sizeof own), hy_buffer_of_bytes(&theirs, sizeof theirs));
  return (greeting){own.context < theirs.context ? own.context : theirs.context, theirs.size, err};
}

/* Broadcasts what the other leader has for this group, in exchange for `own`, which counts at the leader. */
static int trade(hy_comm *local, int leader, const bridge *across, void *own, int64_t own_bytes, void *theirs,
                 int64_t their_bytes) {
  int err = local->rank != leader
                ? MPI_SUCCESS
                : swap(across, hy_buffer_of_bytes(own, own_bytes), hy_buffer_of_bytes(theirs, their_bytes));
  return err != MPI_SUCCESS ? err : hy_coll_bcast(local, theirs, their_bytes, leader);
}

/* Returns once every process of both groups has come here, with a failure if any had one. */
static int agree_across(hy_comm *local, int leader, const bridge *across, int err) {
  int own = hy_coll_agree(local, err), theirs = MPI_SUCCESS;
  err = trade(local, leader, across, &own, sizeof own, &theirs, sizeof theirs);
  if (own != MPI_SUCCESS || err != MPI_SUCCESS) return own != MPI_SUCCESS ? own : err;
  return theirs == MPI_SUCCESS ? theirs : hy_fail(theirs, "the call failed in the remote group");
}

/* The leader has reached the other group. Members on its host that have yet to choose an interface take its.
 */
static int share_interface(hy_comm *local, int leader) {
  hy_interfaces chosen;
  hy_choice_interfaces(&chosen);
  hy_ip address = hy_interfaces_contact(&chosen).addresses[0];
  int err = hy_coll_bcast(local, &address, sizeof address, leader);
  if (err == MPI_SUCCESS) hy_choice_suggest(address);
  return err;
}

/* Groups that span jobs may hold processes that have never met. All cards of a group get the same length. */
static int introduce_all(hy_comm *local, int leader, const bridge *across, int remote_size) {
  hy_bytes card = {0};
  int err = share_interface(local, leader);
  err = agree_across(local, leader, across, err == MPI_SUCCESS ? hy_transports_card(&card) : err);
  int64_t length = (int64_t)hy_bytes_size(&card), their_length = 0;
  if (err == MPI_SUCCESS) err = hy_coll_allreduce(local, &length, 1, MPI_MAX);
  if (err == MPI_SUCCESS)
    err = trade(local, leader, across, &length, sizeof length, &their_length, sizeof length);
  char *own = hy_allocate_or_abort(length * local->size),
       *theirs = hy_allocate_or_abort(their_length * remote_size);
  memcpy(own + length * local->rank, hy_bytes_front(&card), hy_bytes_size(&card));
  if (err == MPI_SUCCESS) err = hy_coll_allgather(local, MPI_IN_PLACE, length, own);
  if (err == MPI_SUCCESS)
    err = trade(local, leader, across, own, length * local->size, theirs, their_length * remote_size);
  int introduced = MPI_SUCCESS;
  for (int i = 0; i < remote_size && err == MPI_SUCCESS && introduced == MPI_SUCCESS; i++)
    introduced = hy_transports_introduce(theirs + their_length * i, their_length, &(hy_peer *){NULL});
  hy_bytes_free(&card);
  free(own);
  free(theirs);
  return err != MPI_SUCCESS ? err : agree_across(local, leader, across, introduced);
}

static int learn_remote_group(hy_comm *local, int leader, const bridge *across, int size, hy_group **out) {
  hy_identity *theirs = malloc((size_t)(size + local->size) * sizeof *theirs);
  if (theirs == NULL) return hy_fail_memory("the remote group");
  hy_identity *own = theirs + size;
  for (int i = 0; i < local->size; i++) own[i] = hy_identity_of(local->peers[i]);
  int err = trade(local, leader, across, own, local->size * (int64_t)sizeof *own, theirs,
                  size * (int64_t)sizeof *own);
  bool one_job = true;
  for (int i = 0; i < size + local->size && err == MPI_SUCCESS; i++) one_job &= theirs[i].job == own[0].job;
  if (!one_job) err = introduce_all(local, leader, across, size);
  if (err == MPI_SUCCESS) err = hy_group_from_identities(local->group->session, size, theirs, out);
  free(theirs);
  return err;
}

/* `across` counts at the leader only. */
static int join(hy_comm *local, int leader, const bridge *across, hy_comm **out) {
  greeting news = {0};
  if (local->rank == leader) news = greet(across, local->size);
  int err = hy_coll_bcast(local, &news, sizeof news, leader);
  if (err != MPI_SUCCESS) return err;
  if (news.err != MPI_SUCCESS)
    return local->rank == leader ? news.err
                                 : hy_fail(news.err, "the call failed at the local leader, rank %d", leader);

  hy_group *remote = NULL;
  err = learn_remote_group(local, leader, across, news.size, &remote);
  if (err != MPI_SUCCESS) return err;
  for (int i = 0; i < remote->size && err == MPI_SUCCESS; i++)
    if (hy_group_find(local->group, remote->peers[i]) != MPI_UNDEFINED)
      err = hy_fail(MPI_ERR_COMM, "the groups overlap: remote rank %d is in the local group too", i);
  if (err == MPI_SUCCESS)
    err = hy_comm_assemble(local->group, remote, news.context, local->scope.errhandler, out);
  hy_object_release(&remote->object);
  return err;
}

/* Messages across are told apart by the occasion and their sender. */
static hy_envelope envelope_from(const hy_peer *sender, uint64_t occasion) {
  return (hy_envelope){
      hy_context_derive(HY_DOMAIN_LEADER, occasion, hy_hash_peer(0, sender)) | HY_STREAM_INTERNAL, 0, 0};
}

static bridge bridge_to(hy_peer *peer, uint64_t occasion) {
  return (bridge){MPI_SUCCESS, peer, envelope_from(hy_peers.self, occasion), envelope_from(peer, occasion)};
}

int hy_intercomm_join(hy_comm *local, int leader, int err, hy_peer *other, uint64_t occasion, hy_comm **out) {
  bridge across =
      local->rank == leader && err == MPI_SUCCESS ? bridge_to(other, occasion) : (bridge){.err = err};
  return join(local, leader, &across, out);
}

static bridge bridge_in_comm(MPI_Comm handle, int remote_leader, int tag) {
  hy_comm *comm = hy_object_from_handle(handle, HY_KIND_COMM);
  int err = hy_check_object("peer_comm", handle, comm, HY_KIND_COMM, MPI_ERR_COMM);
  if (err == MPI_SUCCESS)
    err = hy_check_below("remote_leader", remote_leader, comm->peer_count, MPI_ERR_RANK);
  if (err == MPI_SUCCESS) err = hy_check_tag("tag", tag);
  if (err != MPI_SUCCESS) return (bridge){.err = err};
  return bridge_to(comm->peers[remote_leader],
                   hy_context_derive(HY_DOMAIN_LEADERS_TAG, comm->context, (uint64_t)tag));
}

int hy_intercomm_create(hy_comm *local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag,
                        hy_comm **out) {
  int err = hy_check_below("local_leader", local_leader, local_comm->size, MPI_ERR_RANK);
  if (err != MPI_SUCCESS) return err;
  bridge across = {0};
  if (local_comm->rank == local_leader) across = bridge_in_comm(peer_comm, remote_leader, tag);
  return join(local_comm, local_leader, &across, out);
}

static bridge bridge_to_group(const hy_group *group, int remote_leader, const char *stringtag) {
  if (group == NULL) return (bridge){.err = hy_fail(MPI_ERR_GROUP, "remote_group is MPI_GROUP_NULL")};
  int err = hy_check_below("remote_leader", remote_leader, group->size, MPI_ERR_RANK);
  return err != MPI_SUCCESS
             ? (bridge){.err = err}
             : bridge_to(group->peers[remote_leader],
                         hy_context_derive(HY_DOMAIN_LEADERS_NAME, hy_hash_text(0, stringtag), 0));
}

int hy_intercomm_create_from_groups(hy_group *local_group, int local_leader, hy_group *remote_group,
                                    int remote_leader, const char *stringtag, hy_info *info,
                                    hy_errhandler *errhandler, hy_comm **out) {
  *out = NULL;
  if (local_group->size == 0 || (remote_group != NULL && remote_group->size == 0)) return MPI_SUCCESS;
  if (local_group->rank == MPI_UNDEFINED) return hy_fail(MPI_ERR_GROUP, "this process is not in local_group");
  hy_comm *local = NULL, *made = NULL;
  int err = hy_check_below("local_leader", local_leader, local_group->size, MPI_ERR_RANK);
  if (err == MPI_SUCCESS) err = hy_comm_create_from_group(local_group, stringtag, NULL, errhandler, &local);
  if (err != MPI_SUCCESS) return err;
  bridge across = {0};
  if (local->rank == local_leader) across = bridge_to_group(remote_group, remote_leader, stringtag);
  err = join(local, local_leader, &across, &made);
  hy_object_release(&local->scope.object);
  return hy_comm_deliver(made, err, info, out);
}

int hy_intercomm_merge(hy_comm *intercomm, int high, hy_comm **out) {
  hy_group *own = intercomm->group, *theirs = intercomm->remote_group, *merged = NULL;
  uint64_t context = hy_comm_next_context(intercomm);
  int own_high = high != 0, their_high = 0;
  hy_coll_side send = {.address = &own_high},
               receive = {.address = &their_high, .count = 1, .datatype = MPI_INT};
  int err = hy_coll_run(&(hy_coll_call){HY_COLL_ALLREDUCE, 0, intercomm, MPI_MAX, send, receive});
  if (err != MPI_SUCCESS) return err;
  bool first = own_high != their_high ? their_high : hy_peer_precedes(own->peers[0], theirs->peers[0]);
  err = hy_group_union(first ? own : theirs, first ? theirs : own, &merged);
  if (err != MPI_SUCCESS) return err;
  err = hy_comm_assemble(merged, NULL, context, intercomm->scope.errhandler, out);
  hy_object_release(&merged->object);
  return err;
}
