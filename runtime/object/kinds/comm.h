/* runtime/object/kinds/comm.h: the communicator as a local object. Making one collectively is the job of
 * coll/comm. Threads: the caller holds the process lock. */
#pragma once
#include "runtime/diagnosis/where/stack.h"
#include "runtime/object/kinds/group.h"
#include "runtime/p2p/context.h"

enum {
  HY_COMM_BUFFER,
  HY_COMM_COLLECTIVES,
  HY_COMM_TOPOLOGY,
  HY_COMM_NCCL,
  HY_COMM_STREAM,
  HY_COMM_EXTENSIONS
};

/* A flag for a new communicator: true acts as HALYARD_NCCL=always, and false as never. */
#define HY_NCCL_HINT "halyard_nccl"

/* A flag that overrides HALYARD_REORDER for the topologies that are made from a communicator. */
#define HY_REORDER_HINT "halyard_reorder"

/* A flag by which the program lets a stream's persistent requests be matched once, when they are made. */
#define HY_MATCH_ONCE_HINT "halyard_match_once"

typedef struct hy_comm {
  hy_scope scope;
  uint64_t context;
  int rank, size;
  int peer_count;  /* the ranks that a send may name: the remote group if there is one, else the local */
  hy_peer **peers; /* their processes; borrowed from that group */
  hy_group *group;
  hy_group *remote_group; /* NULL for an intra-communicator */
  uint64_t derived;       /* contexts derived so far, in collective order */
  hy_info *hints;         /* the hints in effect, or NULL */
  bool gpu_synchronized;  /* one of them: calls need not wait for the default stream */
  hy_extension *extensions[HY_COMM_EXTENSIONS];
  uint64_t collectives; /* begun so far */
  hy_link link;         /* in hy_comms */
  hy_call_site made;
} hy_comm;

/* All that exist, oldest first. */
extern hy_link hy_comms;

/* For messages. */
static inline const char *hy_comm_label(const hy_comm *comm) {
  return comm->scope.name[0] != '\0' ? comm->scope.name : "an unnamed communicator";
}

/* For messages: where the program made it, or NULL if its name tells. `comm` may be NULL. */
static inline const hy_call_site *hy_comm_origin(const hy_comm *comm) {
  return comm != NULL && comm->scope.name[0] == '\0' ? &comm->made : NULL;
}

/* For entry points, with their own name and return address. `comm` may be NULL. */
static inline void hy_comm_note_origin(hy_comm *comm, const char *call, const void *return_address) {
  if (comm != NULL && comm->made.call == NULL)
    comm->made = hy_call_site_of("communicator", call, return_address);
}

/* Acquires the groups and the handler. remote_group may be NULL. The context names the worker, except that a
 * communicator that spans jobs belongs to the main one. The caller holds all locks. */
int hy_comm_assemble(hy_group *group, hy_group *remote_group, uint64_t context, hy_errhandler *errhandler,
                     hy_comm **out);

/* Every member must call it, in collective order. */
static inline uint64_t hy_comm_next_context(hy_comm *comm) {
  uint64_t number = comm->derived++;
  return hy_context_deal(hy_context_derive(HY_DOMAIN_CHILD, comm->context, number),
                         comm->scope.worker->index + number);
}

/* NULL outside the world model. */
extern hy_comm *hy_comm_world, *hy_comm_self;
int hy_comm_predefine(void);
void hy_comm_withdraw(void);
/* What MPI_Comm_get_parent returns, or NULL. Freeing it clears this. */
extern hy_comm *hy_comm_parent;

/* Takes the hints that we know from `info`, which may be NULL, at creation. */
int hy_comm_adopt_hints(hy_comm *comm, const hy_info *info);
/* Sets a hint of the library's own, which MPI_Comm_get_info reports. */
int hy_comm_set_hint(hy_comm *comm, const char *key, const char *value);

int hy_comm_free(hy_comm **comm);
int hy_comm_rank(const hy_comm *comm, int *rank);
int hy_comm_size(const hy_comm *comm, int *size);
int hy_comm_remote_size(const hy_comm *comm, int *size);
int hy_comm_test_inter(const hy_comm *comm, int *flag);
int hy_comm_group(const hy_comm *comm, hy_group **out);
int hy_comm_remote_group(const hy_comm *comm, hy_group **out);
int hy_comm_compare(const hy_comm *a, const hy_comm *b, int *result);
int hy_comm_set_info(hy_comm *comm, const hy_info *info);
int hy_comm_get_info(const hy_comm *comm, hy_info **out);
