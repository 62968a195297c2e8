/* The calls that make persistent requests. On a communicator with a CUDA stream, they make one that it can
 * run. */
#include "coll/stream/matched.h"
#include "coll/stream/staged.h"
#include "coll/stream/stream.h"
#include "runtime/object/kinds/info.h"

/* A rank that ignored the key would leave the others waiting for its side of each pair. */
static int enter_stream(const hy_comm *comm, hy_stream **stream, bool *matches_once) {
  *stream = hy_stream_find(&comm->scope);
  if (*stream != NULL) hy_lock_merge();
  *matches_once = hy_info_flag(comm->hints, HY_MATCH_ONCE_HINT, false);
  if (*stream != NULL || !*matches_once) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COMM,
                 "the communicator has " HY_MATCH_ONCE_HINT
                 " but no CUDA stream on this rank: give MPIX_Stream_comm_create one on every rank");
}

int hy_persistent_p2p(hy_mode mode, const hy_buffer *data, int rank, int tag, hy_comm *comm,
                      hy_request **out) {
  bool matches_once = false;
  hy_stream *stream = NULL;
  int err = enter_stream(comm, &stream, &matches_once);
  if (err != MPI_SUCCESS) return err;
  if (matches_once) return hy_matched_p2p(stream, mode, data, rank, tag, comm, out);
  return stream != NULL && hy_memory_on_device(data->memory)
             ? hy_staged_p2p(stream, false, mode, data, rank, tag, comm, out)
             : hy_p2p_init(mode, data, rank, tag, comm, out);
}

int hy_persistent_partitioned(bool sending, const void *address, int partitions, int64_t count,
                              MPI_Datatype datatype, int rank, int tag, hy_comm *comm, hy_request **out) {
  bool matches_once = false;
  hy_stream *stream = NULL;
  int err = enter_stream(comm, &stream, &matches_once);
  if (err != MPI_SUCCESS) return err;
  hy_request *ordinary = NULL;
  err = hy_partitioned_init(sending, address, partitions, count, datatype, rank, tag, comm, &ordinary);
  if (err != MPI_SUCCESS || matches_once)
    return err != MPI_SUCCESS ? err : hy_matched_partitioned(stream, ordinary, out);
  *out = ordinary;
  return MPI_SUCCESS;
}

int hy_persistent_collective(const hy_coll_call *call, hy_request **out) {
  bool matches_once = false;
  hy_stream *stream = NULL;
  int err = enter_stream(call->comm, &stream, &matches_once);
  if (err != MPI_SUCCESS) return err;
  if (stream == NULL) return hy_coll_init(call, NULL, out);
  hy_request *request = NULL;
  if (matches_once) err = hy_matched_collective(stream, call, &request);
  if (err == MPI_SUCCESS && request == NULL) err = hy_staged_collective(stream, false, call, &request);
  if (err == MPI_SUCCESS) *out = request;
  return err;
}
