/* Sends packets as UCX active messages. UCX is given one packet for a peer at a time. The next waits in the
 * endpoint's backlog until that one has left, so the protocols know what still needs this process. */
#include "runtime/base/error.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/job/job.h"
#include "transports/ucx/layouts.h"
#include "transports/ucx/worker.h"

enum { INLINE_BYTES = 256 }; /* about the most that RDMA devices take inside a work request */

typedef struct hy_ucx_packet {
  hy_completion sent;
  hy_ucx_connection *connection;
  union {
    ucp_dt_iov_t vector;
    hy_ucx_data packed;
  };
  bool is_long;
  hy_ucx_frame frame;
  char data[];
} hy_ucx_packet;

_Static_assert(sizeof(hy_ucx_packet) + HY_UCX_LONG_PACKET_BYTES <= HY_UCX_SEGMENT_BYTES,
               "a long packet fits its allocation");

void hy_ucx_packets_start(hy_ucx_worker *worker) {
  worker->packets = (hy_pool)HY_POOL_INIT(sizeof(hy_ucx_packet) + HY_PACKET_BYTES);
}

hy_ucx_frame hy_ucx_next_frame(hy_ucx_connection *connection, unsigned type) {
  if (HY_UNLIKELY(connection->unflushed_link.next == NULL))
    hy_list_append(&connection->worker->unflushed, &connection->unflushed_link);
  uint32_t sequence = type == HY_PACKET_SKIP ? 0 : connection->sent++;
  return (hy_ucx_frame){hy_job.id, hy_job.rank, sequence & HY_UCX_SEQUENCE_MASK, type};
}

static void release_packet(hy_ucx_worker *worker, hy_ucx_packet *packet) {
  if (packet->is_long)
    hy_recycle_release(packet, HY_UCX_SEGMENT_BYTES);
  else
    hy_pool_release(&worker->packets, packet);
}

static void *take_packet(hy_ucx_connection *connection, size_t bytes) {
  hy_ucx_worker *worker = connection->worker;
  bool is_long = bytes > HY_PACKET_BYTES;
  if (worker->reserved != NULL) release_packet(worker, worker->reserved);
  hy_ucx_packet *packet =
      is_long ? hy_recycle_acquire(HY_UCX_SEGMENT_BYTES) : hy_pool_acquire(&worker->packets);
  if (packet == NULL) hy_fatal("out of memory for a packet to rank %d", connection->peer->world_rank);
  packet->is_long = is_long;
  worker->reserved = packet;
  return packet->data;
}

/* Whether the end of another job is a failure is judged in foreign.c. */
static void on_sent(hy_completion *sent, int err) {
  hy_ucx_packet *packet = HY_CONTAINER(sent, hy_ucx_packet, sent);
  hy_ucx_connection *connection = packet->connection;
  if (err != MPI_SUCCESS && connection->peer->job == hy_job.id) hy_ucx_route_fail(&connection->route, err);
  connection->holding = false;
  release_packet(connection->worker, packet);
}

/* Makes UCX copy the packet, so that it is done with it at once. Otherwise an RDMA device would read it in
 * place, and the next packet would wait for the acknowledgement. Returns the buffer and its count. */
static const void *describe(hy_ucx_packet *packet, size_t *count, ucp_request_param_t *parameters) {
  parameters->op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
  if (hy_ucx.over_tcp) {
    /* UCX copies a vector and calls send, which is quicker than the sendmsg that it uses for short data. */
    packet->vector = (ucp_dt_iov_t){&packet->frame, *count};
    parameters->op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    parameters->datatype = ucp_dt_make_iov();
    *count = 1;
    return &packet->vector;
  }
  if (*count <= INLINE_BYTES) return &packet->frame;
  packet->packed = (hy_ucx_data){hy_span_of_host(&packet->frame), (int64_t)*count};
  return hy_ucx_describe_packed(&packet->packed, parameters);
}

void hy_ucx_commit(hy_endpoint *to, hy_packet_type type, size_t bytes) {
  hy_ucx_connection *connection = to->connection;
  hy_ucx_packet *packet = connection->worker->reserved;
  connection->worker->reserved = NULL;
  packet->sent.run = on_sent;
  packet->connection = connection;
  packet->frame = hy_ucx_next_frame(connection, type);
  int err = MPI_SUCCESS;
  if (HY_LIKELY(connection->handle != NULL)) { /* which only a peer that has failed lacks */
    ucp_request_param_t parameters = hy_ucx_parameters((hy_memory){0}, &packet->sent);
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    parameters.flags = UCP_AM_SEND_FLAG_EAGER;
    size_t count = sizeof packet->frame + bytes;
    const void *data = describe(packet, &count, &parameters);
    connection->holding = true;
    err = hy_ucx_started(
        hy_ucx.ucp_am_send_nbx(connection->handle, HY_UCX_MESSAGE_ID, NULL, 0, data, count, &parameters));
  }
  hy_completion_follow(&packet->sent, err);
}

/* Connecting takes polls on both sides. An empty packet goes first, so that messages wait for that in the
 * backlog, where they can still be cancelled. */
static HY_COLD bool greet(hy_ucx_connection *connection) {
  if (connection->worker->polling) return false; /* see hy_ucx_endpoint; the backlog tries again */
  if (!hy_ucx_knows_address(connection)) return false;
  if (connection->handle == NULL && !hy_ucx_has_failed(connection->peer)) hy_ucx_connect(connection);
  connection->greeted = true;
  take_packet(connection, 0);
  hy_ucx_commit(connection->endpoint, HY_PACKET_SKIP, 0);
  return true;
}

void *hy_ucx_reserve(hy_endpoint *to, size_t bytes) {
  hy_ucx_connection *connection = to->connection;
  if (HY_UNLIKELY(!connection->greeted) && !greet(connection)) return NULL;
  return connection->holding ? NULL : take_packet(connection, bytes);
}

bool hy_ucx_is_holding(const hy_endpoint *to) { return ((const hy_ucx_connection *)to->connection)->holding; }
