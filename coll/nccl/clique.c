#include "coll/nccl/clique.h"

#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/engine/endpoint.h"

static hy_link cliques = HY_LIST_INIT(cliques);

static void on_failure(hy_endpoint *from, const void *key, size_t bytes) {
  (void)from;
  HY_ASSERT(bytes >= sizeof(uint64_t));
  HY_LIST_EACH (link, &cliques) {
    hy_clique *clique = HY_CONTAINER(link, hy_clique, link);
    if (clique->key == *(const uint64_t *)key) hy_nccl_break(clique->nccl);
  }
}

void hy_clique_announce_failure(const hy_clique *clique, const hy_group *group) {
  for (int rank = 0; rank < group->size; rank++)
    if (rank != group->rank)
      hy_packet_send(hy_main_endpoint(group->peers[rank]), HY_PACKET_NCCL_FAILURE, &clique->key,
                     sizeof clique->key, NULL, 0);
}

void hy_cliques_start(void) { hy_packet_handlers[HY_PACKET_NCCL_FAILURE] = on_failure; }

void hy_cliques_close(void) {
  HY_LIST_EACH (link, &cliques) hy_clique_close(HY_CONTAINER(link, hy_clique, link));
}

hy_clique *hy_clique_acquire(const hy_group *group) {
  uint64_t members = 0;
  for (int rank = 0; rank < group->size; rank++) members = hy_hash(members, (uintptr_t)group->peers[rank]);
  HY_LIST_EACH (link, &cliques) {
    hy_clique *clique = HY_CONTAINER(link, hy_clique, link);
    if (clique->members != members) continue;
    clique->references++;
    return clique;
  }
  hy_clique *clique = hy_allocate_or_abort(sizeof *clique);
  *clique = (hy_clique){.members = members, .references = 1};
  hy_list_append(&cliques, &clique->link);
  return clique;
}

void hy_clique_release(hy_clique *clique) {
  if (--clique->references > 0) return;
  hy_clique_close(clique);
  hy_list_remove(&clique->link);
  free(clique);
}

int hy_clique_open(hy_clique *clique, int device, uint64_t key) {
  hy_clique_close(clique);
  int err = hy_nccl_create(device, &clique->nccl);
  if (err != MPI_SUCCESS) return err;
  clique->device = device;
  clique->key = key | 1;
  return MPI_SUCCESS;
}

void hy_clique_close(hy_clique *clique) {
  if (clique->nccl != NULL) hy_nccl_destroy(clique->nccl);
  clique->nccl = NULL;
  clique->key = 0;
}
