/* coll/nccl/clique.h: the NCCL communicator of a list of processes. MPI communicators with the same list
 * share it, which is safe because a process runs one offloaded collective at a time.
 * Ownership: counted references.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "gpu/nccl.h"
#include "runtime/object/kinds/group.h"

typedef struct hy_clique {
  hy_link link;
  uint64_t members; /* a hash */
  int64_t references;
  hy_nccl *nccl; /* NULL while it is closed */
  int device;
  uint64_t key; /* the same on all ranks that opened it together; 0 while it is closed */
} hy_clique;

void hy_cliques_start(void);
void hy_cliques_close(void);

hy_clique *hy_clique_acquire(const hy_group *group);
void hy_clique_release(hy_clique *clique);

/* Gives it a new NCCL communicator, which is yet to be loaded and joined. */
int hy_clique_open(hy_clique *clique, int device, uint64_t key);
void hy_clique_close(hy_clique *clique);
/* Frees the other members from waiting, inside NCCL, for this one. */
void hy_clique_announce_failure(const hy_clique *clique, const hy_group *group);
