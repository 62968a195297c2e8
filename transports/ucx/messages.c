/* Packets and blocks as UCX active messages. UCX promises no order, so each carries a sequence number, and
 * one that comes early is kept until its turn. */
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"
#include "runtime/base/memory/recycle.h"
#include "runtime/base/system/memcheck.h"
#include "runtime/base/system/streams.h"
#include "runtime/base/trace.h"
#include "runtime/job/job.h"
#include "transports/ucx/layouts.h"
#include "transports/ucx/liveness.h"

enum {
  MESSAGE_ID = 0,
  BLOCK = HY_PACKET_TYPES, /* the frame type of a block */
  SEQUENCE_MASK = (1 << 24) - 1,
  LONG_BLOCK_BYTES = 64 << 10,
  LONG_PACKET_BYTES = LONG_BLOCK_BYTES - 256, /* over TCP, where it is one segment and one system call */
  PACKETS_IN_FLIGHT = 64, /* to one peer; it bounds what a sender queues for a receiver that is away */
};

typedef struct frame {
  uint64_t job;
  int world_rank;
  uint32_t sequence : 24, type : 8;
} frame;

/* A packet is a frame and its bytes, as UCX data. A block has this as its UCX header. */
typedef struct block_header {
  frame frame;
  hy_block_label label;
} block_header;

typedef struct connection {
  ucp_ep_h endpoint;
  hy_peer *peer;
  hy_ucx_route route;
  uint32_t sent, received;
  int in_flight;
  bool greeted, open;
  hy_link early;        /* arrivals, by sequence number */
  hy_link waiting_link; /* in `waiting` while there are any */
} connection;

typedef struct outbound_packet {
  hy_completion sent;
  connection *link;
  ucp_dt_iov_t vector;
  bool is_long;
  frame frame;
  char data[];
} outbound_packet;

_Static_assert(sizeof(outbound_packet) + LONG_PACKET_BYTES <= LONG_BLOCK_BYTES,
               "a long packet fits its block");

typedef struct moving_block {
  hy_completion moved;
  hy_completion *done;
  hy_ucx_data data;
  block_header header; /* when sending */
} moving_block;

typedef struct arrival {
  hy_link link;
  block_header header;
  void *token; /* for a block that is still at its sender */
  size_t bytes;
  char data[];
} arrival;

static hy_pool packets = HY_POOL_INIT(sizeof(outbound_packet) + HY_PACKET_BYTES);
static hy_pool blocks = HY_POOL_INIT(sizeof(moving_block));
static outbound_packet *reserved;
static hy_link waiting = HY_LIST_INIT(waiting);
static hy_ucx_monitor monitor = {.routes = HY_LIST_INIT(monitor.routes)};

static connection *connection_of(hy_peer *peer) {
  if (HY_UNLIKELY(peer->connection == NULL)) {
    connection *link = peer->connection = hy_allocate_or_abort(sizeof *link);
    link->route.peer = link->peer = peer;
    hy_list_init(&link->early);
  }
  return peer->connection;
}

static HY_COLD __attribute__((noreturn)) void lose(const hy_peer *peer, int err) {
  hy_ucx_route_fail(&((const connection *)peer->connection)->route, err);
}

static HY_COLD void connect_to(connection *link) {
  HY_ASSERT(!hy_ucx.polling);
  hy_peer *peer = link->peer;
  ucp_ep_params_t parameters = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
  void *packed = NULL;
  size_t bytes = 0;
  hy_ucx_address address;
  int err = peer->job == hy_job.id ? hy_job_get(peer->world_rank, HY_UCX_ADDRESS_KEY, &packed, &bytes)
                                   : hy_ucx_describe_foreign(peer, &parameters, &packed, &bytes);
  if (err == MPI_SUCCESS) err = hy_ucx_address_unpack(packed, bytes, &address);
  if (err != MPI_SUCCESS) lose(peer, err);
  hy_ucx_route_open(&monitor, &link->route, &address);
  parameters.address = address.worker;
  hy_reserve_standard_streams();
  err = hy_ucx_error(hy_ucx.ucp_ep_create(hy_ucx.worker, &parameters, &link->endpoint));
  free(packed);
  if (err != MPI_SUCCESS) lose(peer, err);
}

void hy_ucx_messages_idle(void) { hy_ucx_monitor_step(&monitor); }
void hy_ucx_stop_monitor(void) { hy_ucx_monitor_stop(&monitor); }

ucp_ep_h hy_ucx_endpoint(hy_peer *peer) {
  connection *link = connection_of(peer);
  if (HY_UNLIKELY(link->endpoint == NULL)) connect_to(link);
  return link->endpoint;
}

void hy_ucx_close(hy_peer *peer) {
  connection *link = peer->connection;
  ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
  ucs_status_ptr_t request = hy_ucx.ucp_ep_close_nbx(link->endpoint, &force);
  if (UCS_PTR_IS_PTR(request)) hy_ucx.ucp_request_free(request);
  link->endpoint = NULL;
}

static frame next_frame(connection *link, unsigned type) {
  return (frame){hy_job.id, hy_job.rank, (type == HY_PACKET_SKIP ? 0 : link->sent++) & SEQUENCE_MASK, type};
}

static void release_packet(outbound_packet *packet) {
  if (packet->is_long)
    hy_recycle_release(packet, LONG_BLOCK_BYTES);
  else
    hy_pool_release(&packets, packet);
}

static void *take_packet(const hy_peer *peer, size_t bytes) {
  bool is_long = bytes > HY_PACKET_BYTES;
  if (reserved != NULL) release_packet(reserved);
  reserved = is_long ? hy_recycle_acquire(LONG_BLOCK_BYTES) : hy_pool_acquire(&packets);
  if (reserved == NULL) hy_fatal("out of memory for a packet to rank %d", peer->world_rank);
  reserved->is_long = is_long;
  return reserved->data;
}

static void on_packet_sent(hy_completion *completion, int err) {
  outbound_packet *packet = HY_CONTAINER(completion, outbound_packet, sent);
  /* Whether the end of another job is a failure is judged in foreign.c. */
  if (err != MPI_SUCCESS && packet->link->peer->job == hy_job.id) lose(packet->link->peer, err);
  packet->link->in_flight--;
  packet->link->open = true;
  release_packet(packet);
}

static void commit(hy_peer *peer, hy_packet_type type, size_t bytes) {
  outbound_packet *packet = reserved;
  reserved = NULL;
  packet->sent.run = on_packet_sent;
  packet->link = peer->connection;
  packet->frame = next_frame(packet->link, type);
  packet->link->in_flight++;
  if (HY_UNLIKELY(hy_ucx_is_gone(peer))) {
    on_packet_sent(&packet->sent, MPI_SUCCESS);
    return;
  }
  ucp_request_param_t parameters = hy_ucx_parameters((hy_memory){0}, &packet->sent);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  parameters.flags = UCP_AM_SEND_FLAG_EAGER;
  const void *data = &packet->frame;
  size_t count = sizeof(frame) + bytes;
  if (hy_ucx.over_tcp) {
    /* UCX copies a vector and calls send, which is quicker than the sendmsg that it uses for short data. */
    packet->vector = (ucp_dt_iov_t){&packet->frame, count};
    parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FLAG_FAST_CMPL;
    parameters.datatype = ucp_dt_make_iov();
    data = &packet->vector;
    count = 1;
  }
  int err = hy_ucx_started(
      hy_ucx.ucp_am_send_nbx(hy_ucx_endpoint(peer), MESSAGE_ID, NULL, 0, data, count, &parameters));
  if (err != HY_PENDING) on_packet_sent(&packet->sent, err);
}

/* Connecting takes polls on both sides. A packet that UCX queued meanwhile would count as sent, and then stay
 * here for as long as the application computes. So an empty one goes first, and the rest wait for it. */
static void *reserve(hy_peer *peer, size_t bytes) {
  connection *link = connection_of(peer);
  if (HY_UNLIKELY(!link->greeted)) {
    if (hy_ucx.polling) return NULL; /* see hy_ucx_endpoint; the backlog tries again */
    link->greeted = true;
    take_packet(peer, 0);
    commit(peer, HY_PACKET_SKIP, 0);
  }
  int most_in_flight = bytes > HY_PACKET_BYTES ? 1 : PACKETS_IN_FLIGHT;
  return link->open && link->in_flight < most_in_flight ? take_packet(peer, bytes) : NULL;
}

static void on_block_moved(hy_completion *completion, int err) {
  moving_block *block = HY_CONTAINER(completion, moving_block, moved);
  hy_completion *done = block->done;
  hy_pool_release(&blocks, block);
  done->run(done, err);
}

static moving_block *take_block(const hy_span *span, int64_t bytes, hy_completion *done) {
  moving_block *block = hy_pool_acquire(&blocks);
  if (block == NULL) hy_fatal("out of memory for a message");
  *block = (moving_block){.moved = {on_block_moved}, .done = done, .data = {*span, bytes}};
  return block;
}

static int block_started(moving_block *block, ucs_status_ptr_t request) {
  int err = hy_ucx_started(request);
  if (err != HY_PENDING) hy_pool_release(&blocks, block);
  return err;
}

static int send_block(hy_peer *peer, const hy_block_label *label, const hy_span *from, int64_t bytes,
                      bool hold, hy_completion *done) {
  moving_block *block = take_block(from, bytes, done);
  block->header = (block_header){next_frame(connection_of(peer), BLOCK), *label};
  ucp_request_param_t parameters = hy_ucx_parameters(from->memory, &block->moved);
  parameters.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
  /* Over TCP, UCX's zero-copy protocol for unasked data costs more than the copy that it saves. */
  if (hy_ucx.over_tcp && !hold) parameters.op_attr_mask |= UCP_OP_ATTR_FLAG_FAST_CMPL;
  parameters.flags = hold ? UCP_AM_SEND_FLAG_RNDV : 0;
  const void *buffer = hy_ucx_describe(&block->data, &parameters);
  int err = block_started(block, hy_ucx.ucp_am_send_nbx(hy_ucx_endpoint(peer), MESSAGE_ID, &block->header,
                                                        sizeof block->header, buffer, bytes, &parameters));
  /* Its sequence number is spent, so nothing more could follow. */
  if (err != HY_PENDING && err != MPI_SUCCESS) lose(peer, err);
  return err;
}

static void on_block_received(void *request, ucs_status_t status, size_t bytes, void *user_data) {
  (void)bytes;
  hy_ucx.ucp_request_free(request);
  on_block_moved(user_data, hy_ucx_error(status));
}

static int accept_block(void *token, const hy_span *to, int64_t bytes, hy_completion *done) {
  /* UCX may have the network card or the sender write there. */
  if (to->layout == NULL && !hy_memory_on_device(to->memory)) hy_memcheck_define(hy_span_address(to), bytes);
  moving_block *block = take_block(to, bytes, done);
  ucp_request_param_t parameters = hy_ucx_parameters(to->memory, &block->moved);
  parameters.cb.recv_am = on_block_received;
  void *buffer = hy_ucx_describe(&block->data, &parameters);
  return block_started(block, hy_ucx.ucp_am_recv_data_nbx(hy_ucx.worker, token, buffer, bytes, &parameters));
}

static void refuse_block(void *token) { hy_ucx.ucp_am_data_release(hy_ucx.worker, token); }

static void dispatch(connection *link, const block_header *header, void *data, size_t bytes, bool held) {
  link->received = (link->received + 1) & SEQUENCE_MASK;
  if (header->frame.type == BLOCK) {
    hy_block_arrived(link->peer, &header->label, data, (int64_t)bytes, held);
    return;
  }
  static uint64_t aligned[LONG_PACKET_BYTES / sizeof(uint64_t)];
  if ((uintptr_t)data % sizeof(uint64_t) != 0) data = memcpy(aligned, data, bytes);
  hy_packet_handlers[header->frame.type](link->peer, data, bytes);
}

static uint32_t turns_away(const connection *link, const hy_link *early) {
  return (HY_CONTAINER(early, arrival, link)->header.frame.sequence - link->received) & SEQUENCE_MASK;
}

static void keep(connection *link, const block_header *header, void *data, size_t bytes, bool held) {
  arrival *kept = hy_allocate_or_abort(sizeof *kept + (held ? 0 : bytes));
  kept->header = *header;
  kept->bytes = bytes;
  if (held)
    kept->token = data;
  else
    memcpy(kept->data, data, bytes);
  if (link->waiting_link.next == NULL) hy_list_append(&waiting, &link->waiting_link);
  hy_link *after = &link->early;
  while (after->prev != &link->early && turns_away(link, after->prev) > turns_away(link, &kept->link))
    after = after->prev;
  hy_list_append(after, &kept->link);
}

/* Only an endpoint tells of a foreign peer's end, and later there may be nobody left to connect to. */
static bool must_connect(const connection *link) {
  return HY_UNLIKELY(link->endpoint == NULL) && link->peer->job != hy_job.id && !hy_ucx_is_gone(link->peer);
}

bool hy_ucx_messages_release(void) {
  bool moved = false;
  HY_LIST_EACH (entry, &waiting) {
    connection *link = HY_CONTAINER(entry, connection, waiting_link);
    if (must_connect(link)) connect_to(link);
    HY_LIST_EACH (early, &link->early) {
      if (turns_away(link, early) != 0) break;
      arrival *kept = HY_CONTAINER(early, arrival, link);
      hy_list_remove(early);
      dispatch(link, &kept->header, kept->token != NULL ? kept->token : kept->data, kept->bytes,
               kept->token != NULL);
      free(kept);
      moved = true;
    }
    if (!hy_list_empty(&link->early)) continue;
    hy_list_remove(entry);
    entry->next = NULL;
  }
  return moved;
}

/* Returns NULL for traffic that is not ours. */
static hy_peer *sender_of(const frame *seen) {
  hy_peer *peer = hy_peer_find(seen->job, seen->world_rank);
  return peer != NULL && peer->transport == &hy_ucx_transport ? peer : NULL;
}

static ucs_status_t on_message(void *unused, const void *ucx_header, size_t header_bytes, void *data,
                               size_t bytes, const ucp_am_recv_param_t *parameters) {
  (void)unused;
  block_header header;
  bool held = (parameters->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0;
  if (header_bytes == sizeof header) {
    memcpy(&header, ucx_header, sizeof header);
    header.frame.type = BLOCK;
  } else {
    if (held || bytes < sizeof(frame) || bytes > sizeof(frame) + LONG_PACKET_BYTES) return UCS_OK;
    memcpy(&header.frame, data, sizeof(frame));
    if (header.frame.type >= HY_PACKET_TYPES || hy_packet_handlers[header.frame.type] == NULL) return UCS_OK;
    data = (char *)data + sizeof(frame);
    bytes -= sizeof(frame);
  }
  hy_peer *peer = sender_of(&header.frame);
  if (peer == NULL) return UCS_OK;
  /* A held block is accepted here too. Later, the answer could queue behind data that goes the other way. */
  connection *link = connection_of(peer);
  link->route.heard = true;
  if (header.frame.sequence == link->received && !must_connect(link))
    dispatch(link, &header, data, bytes, held);
  else
    keep(link, &header, data, bytes, held);
  return held ? UCS_INPROGRESS : UCS_OK;
}

static hy_block_calls block_calls = {.send = send_block, .accept = accept_block, .refuse = refuse_block};

hy_transport hy_ucx_transport = {.reserve = reserve,
                                 .rma = &hy_ucx_rma,
                                 .commit = commit,
                                 .max_packet_bytes = HY_PACKET_BYTES,
                                 .eager_bytes = 4096,
                                 .eager_path = HY_PATH_UCX_EAGER,
                                 .blocks = &block_calls};

int hy_ucx_messages_start(void) {
  block_calls.reaches_devices = hy_ucx.reaches_devices;
  if (hy_ucx.over_tcp) {
    hy_ucx_transport.max_packet_bytes = LONG_PACKET_BYTES;
    hy_ucx_transport.push_bytes = HY_HELD_BLOCK_BYTES - 1;
  }
  ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                  UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                  UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                    .id = MESSAGE_ID,
                                    .cb = on_message,
                                    .flags = UCP_AM_FLAG_WHOLE_MSG};
  int err = hy_ucx_layouts_start();
  return err == MPI_SUCCESS ? hy_ucx_error(hy_ucx.ucp_worker_set_am_recv_handler(hy_ucx.worker, &handler))
                            : err;
}
