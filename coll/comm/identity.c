#include "coll/comm/identity.h"

#include <stdlib.h>

#include "runtime/base/error.h"

uint64_t hy_hash_text(uint64_t seed, const char *text) {
  for (; *text != '\0'; text++) seed = hy_hash(seed, (unsigned char)*text);
  return seed;
}

uint64_t hy_context_invent(void) {
  static uint64_t invented;
  uint64_t number = invented++;
  return hy_context_deal(hy_context_derive(HY_DOMAIN_INVENTED, hy_hash_peer(0, hy_peers.self), number),
                         number);
}

int hy_group_from_identities(hy_session *session, int size, const hy_identity *identities, hy_group **out) {
  hy_peer **peers = malloc((size_t)size * sizeof *peers);
  if (peers == NULL) return hy_fail_memory("a group");
  int err = MPI_SUCCESS;
  for (int i = 0; i < size && err == MPI_SUCCESS; i++) {
    peers[i] = hy_peer_find(identities[i].job, (int)identities[i].world_rank);
    if (peers[i] == NULL) err = hy_fail(MPI_ERR_RANK, "remote rank %d is in a job that is not connected", i);
  }
  if (err == MPI_SUCCESS) err = hy_group_create(session, size, peers, out);
  free(peers);
  return err;
}
