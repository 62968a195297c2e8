/* Peers of other jobs. No launcher watches over them, so UCX is asked to report their end. A process says
 * farewell before it exits. One that ends without, while a communicator holds it, ends this job too, which
 * would otherwise wait for it for ever. */
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/job/job.h"
#include "transports/ucx/worker.h"

typedef struct foreign_peer {
  hy_foreign_peer base;
  hy_link link; /* in the worker's `foreign`, then in its `failed`, then in no list */
  bool said_farewell, acknowledged, failed;
  int64_t failed_ns;
  size_t address_bytes;
  char address[];
} foreign_peer;

static foreign_peer *foreign_of(const hy_peer *peer) { return HY_CONTAINER(peer, foreign_peer, base.peer); }

bool hy_ucx_has_failed(const hy_peer *peer) { return peer->job != hy_job.id && foreign_of(peer)->failed; }

/* After MPI_Comm_disconnect only the last flush concerns the peer, whose host may be gone. */
bool hy_ucx_is_needed(const hy_peer *peer) {
  if (peer->job == hy_job.id) return true;
  const foreign_peer *other = foreign_of(peer);
  return !other->failed && !other->said_farewell &&
         (other->base.communicators > 0 || !other->base.disconnected || hy_ucx_main_worker()->leaving);
}

/* Returns whether it was open. */
static bool close_endpoint(hy_ucx_connection *connection) {
  if (connection->handle == NULL) return false;
  ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
  ucs_status_ptr_t request = hy_ucx.ucp_ep_close_nbx(connection->handle, &force);
  if (UCS_PTR_IS_PTR(request)) hy_ucx.ucp_request_free(request);
  connection->handle = NULL;
  return true;
}

/* A peer may finish MPI_Comm_disconnect and die while this process is still in that call. Then the call needs
 * nothing more from it, and is given time to end. */
bool hy_ucx_foreign_judge(hy_ucx_worker *worker) {
  bool moved = false;
  HY_LIST_EACH (link, &worker->failed) {
    foreign_peer *other = HY_CONTAINER(link, foreign_peer, link);
    bool missed = !worker->leaving && !other->said_farewell && other->base.communicators > 0;
    moved |= close_endpoint(hy_ucx_main_connection(&other->base.peer));
    if (!missed)
      hy_list_remove(link);
    else if (!other->base.disconnected || hy_clock_ns() - other->failed_ns > hy_dial_patience_ns())
      hy_fatal("rank %d of a connected job has failed, or cannot be reached", other->base.peer.world_rank);
  }
  return moved;
}

void hy_ucx_foreign_note_exit(const hy_peer *peer) {
  if (peer->job == hy_job.id) return;
  foreign_peer *other = foreign_of(peer);
  if (other->failed) return;
  other->failed = true;
  other->failed_ns = hy_clock_ns();
  hy_list_remove(&other->link);
  hy_list_append(&hy_ucx_main_worker()->failed, &other->link);
}

static void on_error(void *peer, ucp_ep_h endpoint, ucs_status_t status) {
  (void)endpoint, (void)status;
  hy_ucx_foreign_note_exit(peer);
}

int hy_ucx_foreign_describe(hy_peer *peer, ucp_ep_params_t *parameters, void **address, size_t *bytes) {
  foreign_peer *other = foreign_of(peer);
  if (other->failed) return hy_fail(MPI_ERR_OTHER, "its job has ended");
  parameters->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters->err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters->err_handler = (ucp_err_handler_t){on_error, peer};
  *bytes = other->address_bytes;
  *address = memcpy(hy_allocate_or_abort(*bytes), other->address, *bytes);
  return MPI_SUCCESS;
}

enum { FAREWELL, FAREWELL_TO_ACKNOWLEDGE, ACKNOWLEDGEMENT };

static void say(foreign_peer *other, uint64_t word) {
  hy_packet_send(hy_main_endpoint(&other->base.peer), HY_PACKET_FAREWELL, &word, sizeof word, NULL, 0);
}

static void on_farewell(hy_endpoint *from, const void *data, size_t bytes) {
  if (from->peer->job == hy_job.id || bytes != sizeof(uint64_t)) return;
  foreign_peer *other = foreign_of(from->peer);
  uint64_t word = *(const uint64_t *)data;
  other->acknowledged |= word == ACKNOWLEDGEMENT;
  other->said_farewell |= word != ACKNOWLEDGEMENT;
  if (word == FAREWELL_TO_ACKNOWLEDGE) say(other, ACKNOWLEDGEMENT);
}

static bool has_talked(const foreign_peer *other) {
  return hy_main_worker()->endpoints[other->base.peer.index] != NULL;
}

/* An acknowledgement shows that all that this process sent has arrived. After MPI_Comm_disconnect that is
 * known, and the jobs must not wait for each other. */
static bool must_acknowledge(const foreign_peer *other) {
  return has_talked(other) && !other->acknowledged && !other->said_farewell &&
         (other->base.communicators > 0 || !other->base.disconnected);
}

static bool all_have_acknowledged(const hy_ucx_worker *worker) {
  HY_LIST_EACH (link, &worker->foreign)
    if (must_acknowledge(HY_CONTAINER(link, foreign_peer, link))) return false;
  return true;
}

/* A peer that has said farewell itself may be flushing its connection to this process, and stops when it
 * hears this one's. It may also have exited, so nothing is queued for it. */
void hy_ucx_foreign_leave(hy_ucx_worker *worker) {
  worker->leaving = true;
  HY_LIST_EACH (link, &worker->foreign) {
    foreign_peer *other = HY_CONTAINER(link, foreign_peer, link);
    if (has_talked(other) &&
        (!other->said_farewell || hy_packet_reserve(hy_main_endpoint(&other->base.peer), 0) != NULL))
      say(other, must_acknowledge(other) ? FAREWELL_TO_ACKNOWLEDGE : FAREWELL);
  }
  HY_WAIT_UNTIL(all_have_acknowledged(worker));
}

hy_peer *hy_ucx_foreign_create(hy_ucx_worker *worker, const void *address, size_t bytes) {
  foreign_peer *other = hy_allocate_or_abort(sizeof *other + bytes);
  other->address_bytes = bytes;
  memcpy(other->address, address, bytes);
  hy_list_append(&worker->foreign, &other->link);
  hy_packet_handlers[HY_PACKET_FAREWELL] = on_farewell;
  return &other->base.peer;
}
