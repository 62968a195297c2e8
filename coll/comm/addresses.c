/* The node's launcher already has every value, from the fence in MPI_Init. Local rank i of n copies those of
 * ranks i, i + n and so on into a segment: first where each copy ends, then the copies. */
#include "coll/comm/addresses.h"

#include <stdlib.h>
#include <string.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "runtime/base/error.h"
#include "runtime/job/job.h"
#include "transports/shm/segment.h"

static hy_segment *shares; /* by local rank; the address is NULL until it is mapped */

static int ranks_in_share(int local_rank) {
  return (hy_job.size - 1 - local_rank) / hy_peers.local_count + 1;
}

static int find_copy(int rank, hy_bytes *values) {
  int local_rank = rank % hy_peers.local_count, index = rank / hy_peers.local_count;
  hy_segment *share = &shares[local_rank];
  int err = share->address != NULL ? MPI_SUCCESS : hy_segment_map(share->key, share->bytes, share);
  if (err != MPI_SUCCESS) return err;
  size_t *ends = share->address;
  *values = (hy_bytes){.data = (char *)(ends + ranks_in_share(local_rank)),
                       .start = index > 0 ? ends[index - 1] : 0,
                       .end = ends[index]};
  return MPI_SUCCESS;
}

static int fill_share(int local_rank, hy_segment *out) {
  hy_bytes ends = {0}, copies = {0};
  for (int rank = local_rank; rank < hy_job.size; rank += hy_peers.local_count) {
    hy_job_copy_values(rank, &copies);
    hy_bytes_append(&ends, &(size_t){hy_bytes_size(&copies)}, sizeof(size_t));
  }
  hy_bytes_append(&ends, hy_bytes_front(&copies), hy_bytes_size(&copies));
  int err = hy_segment_create(hy_bytes_size(&ends), true, out);
  if (err == MPI_SUCCESS) memcpy(out->address, hy_bytes_front(&ends), hy_bytes_size(&ends));
  hy_bytes_free(&ends);
  hy_bytes_free(&copies);
  return err;
}

int hy_addresses_keep(void) {
  hy_comm *node = NULL;
  int err = hy_comm_of_node(hy_comm_world, &node);
  if (err != MPI_SUCCESS) return err;
  hy_segment own = {0};
  shares = hy_allocate_or_abort(node->size * sizeof *shares);
  err = hy_coll_agree(node, fill_share(node->rank, &own));
  if (err == MPI_SUCCESS)
    err = hy_coll_allgather(node, &(hy_segment){own.key, own.bytes, NULL}, sizeof own, shares);
  shares[node->rank] = own;
  if (err == MPI_SUCCESS) hy_job_use_copies(find_copy);
  hy_object_release(&node->scope.object);
  return err;
}
