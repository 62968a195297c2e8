/* coll/comm/create.h: the constructors of communicators (MPI-5.0 7.4.2 and 7.6.2).
 * Ownership: *out is a new reference, or NULL for MPI_COMM_NULL. An `info` may be NULL.
 * Threads:   the caller holds all locks. */
#pragma once
#include "runtime/object/kinds/comm.h"
#include "runtime/p2p/request.h"

int hy_comm_dup(hy_comm *comm, hy_comm **out);
int hy_comm_dup_with_info(hy_comm *comm, hy_info *info, hy_comm **out);
int hy_comm_idup(hy_comm *comm, hy_comm **out, hy_request **request);
int hy_comm_idup_with_info(hy_comm *comm, hy_info *info, hy_comm **out, hy_request **request);
/* For the library's own use: the same groups under a new context, without attributes, hints or topology. It
 * sends nothing, but every member must call it, in collective order. */
int hy_comm_clone(hy_comm *comm, hy_comm **out);

int hy_comm_split(hy_comm *comm, int color, int key, hy_comm **out);
int hy_comm_create(hy_comm *comm, hy_group *group, hy_comm **out);
int hy_comm_create_group(hy_comm *comm, hy_group *group, int tag, hy_comm **out);
int hy_comm_create_from_group(hy_group *group, const char *stringtag, hy_info *info,
                              hy_errhandler *errhandler, hy_comm **out);

/* peer_comm counts at the leader only, so it stays a handle. */
int hy_intercomm_create(hy_comm *local_comm, int local_leader, MPI_Comm peer_comm, int remote_leader, int tag,
                        hy_comm **out);
int hy_intercomm_create_from_groups(hy_group *local_group, int local_leader, hy_group *remote_group,
                                    int remote_leader, const char *stringtag, hy_info *info,
                                    hy_errhandler *errhandler, hy_comm **out);
/* For leaders that have met by other means. The rest counts at the leader only: how the meeting went, the
 * other leader, and a number that both know. */
int hy_intercomm_join(hy_comm *local, int leader, int err, hy_peer *other, uint64_t occasion, hy_comm **out);
int hy_intercomm_merge(hy_comm *intercomm, int high, hy_comm **out);

/* Makes a communicator of the parent's ranks in `ranks`, or its first `count` if that is NULL, without a
 * message. Every member of the parent must call it, in collective order. Members of one new communicator pass
 * the same ranks, and a process that is not among its own gets NULL. */
int hy_comm_select(hy_comm *parent, int count, const int *ranks, hy_comm **out);
/* The same for the members on this node. */
int hy_comm_of_node(hy_comm *parent, hy_comm **out);
/* Ends a constructor that came to `err`: hands over `made`, which may be NULL, with the hints in `info`, or
 * releases it. */
int hy_comm_deliver(hy_comm *made, int err, const hy_info *info, hy_comm **out);
