#include "runtime/p2p/messaging.h"

#include <stdlib.h>

#include "runtime/job/job.h"
#include "runtime/p2p/calls/p2p.h"
#include "runtime/p2p/flow.h"

/* A receiver asks for the data only once its pipeline runs, so a sender's running pipeline always ends. */
enum { RUNNING_PIPELINES = 8 };

static void init(hy_messaging *state) {
  static const size_t message_bytes[HY_MESSAGE_POOLS] = {HY_SMALLEST_MESSAGE_BYTES, 768, 1344, 2368};
  hy_matcher_init(&state->matcher);
  hy_flow_init(&state->flow);
  state->requests.block_bytes = hy_p2p_request_bytes;
  for (int i = 0; i < HY_MESSAGE_POOLS; i++) state->messages[i].block_bytes = message_bytes[i];
  hy_list_init(&state->probed);
  for (int i = 0; i < 2; i++)
    state->pipelines[i] = (hy_pipeline_queue)HY_PIPELINE_QUEUE_INIT(state->pipelines[i], RUNNING_PIPELINES);
}

int hy_messaging_start(hy_worker *worker) {
  if (hy_messaging_of(worker) != NULL) return MPI_SUCCESS;
  hy_messaging *state = hy_allocate_lines(sizeof *state);
  int err = state != NULL ? hy_endpoints_make_room(worker) : hy_fail_memory("a worker");
  if (err == MPI_SUCCESS) err = hy_peers.self->transport->start_worker(worker);
  if (err != MPI_SUCCESS) {
    free(state);
    return err;
  }
  init(state);
  hy_p2p_init_sent(&state->sent, worker);
  worker->parts[HY_PART_MESSAGES] = state;
  if (worker != hy_main_worker()) hy_lock_add_worker(worker);
  return MPI_SUCCESS;
}

uint64_t hy_messaging_new_context(hy_worker *worker, hy_stream_id stream) {
  return hy_context_numbered(hy_job.id + hy_messaging_of(worker)->numbered_contexts++, worker->index, stream);
}
