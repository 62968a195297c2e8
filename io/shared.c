/* The shared file pointer: a counter in shared memory on rank 0's node, which other nodes reach by packet. */
#include <string.h>

#include "coll/calls/internal.h"
#include "io/file.h"
#include "runtime/base/error.h"
#include "runtime/engine/endpoint.h"

typedef struct message {
  uint64_t context, ticket;
  int64_t value; /* to add, and in the reply the value before */
  int64_t is_reply;
} message;

typedef struct pointer_request {
  hy_link link;
  uint64_t ticket;
  int64_t answer;
  bool answered;
} pointer_request;
static hy_link pointer_requests = HY_LIST_INIT(pointer_requests);

static int64_t add_here(hy_file *file, int64_t etypes) {
  return __atomic_fetch_add((int64_t *)file->pointer.address, etypes, __ATOMIC_SEQ_CST);
}

static void on_packet(hy_endpoint *from, const void *data, size_t bytes) {
  message m;
  if (bytes != sizeof m) return;
  memcpy(&m, data, sizeof m);
  if (m.is_reply) {
    HY_LIST_EACH (link, &pointer_requests) {
      pointer_request *pending = HY_CONTAINER(link, pointer_request, link);
      if (pending->ticket != m.ticket) continue;
      pending->answer = m.value;
      pending->answered = true;
    }
    return;
  }
  HY_LIST_EACH (link, &hy_open_files) {
    hy_file *file = HY_CONTAINER(link, hy_file, link);
    if (file->pointer.address == NULL || file->comm->context != m.context) continue;
    message reply = {m.context, m.ticket, add_here(file, m.value), true};
    hy_packet_send(from, HY_PACKET_FILE_POINTER, &reply, sizeof reply, NULL, 0);
  }
}

void hy_shared_start(void) { hy_packet_handlers[HY_PACKET_FILE_POINTER] = on_packet; }

int64_t hy_shared_add(hy_file *file, int64_t etypes) {
  static uint64_t tickets;
  if (file->pointer.address != NULL) return add_here(file, etypes);
  pointer_request pending = {.ticket = ++tickets};
  message request = {file->comm->context, pending.ticket, etypes, false};
  hy_list_append(&pointer_requests, &pending.link);
  hy_packet_send(hy_main_endpoint(file->comm->peers[0]), HY_PACKET_FILE_POINTER, &request, sizeof request,
                 NULL, 0);
  HY_WAIT_UNTIL(pending.answered);
  hy_list_remove(&pending.link);
  return pending.answer;
}

int hy_shared_add_ordered(hy_file *file, int64_t etypes, int64_t *start) {
  int64_t through = 0, base = 0;
  int last = file->comm->size - 1;
  hy_coll_call scan = {.kind = HY_COLL_SCAN,
                       .comm = file->comm,
                       .op = MPI_SUM,
                       .send = {.address = &etypes},
                       .receive = {.address = &through, .count = 1, .datatype = MPI_INT64_T}};
  int err = hy_coll_run(&scan);
  if (err != MPI_SUCCESS) return err;
  /* The last rank has now heard from all, so their earlier uses of the pointer are over. */
  if (file->comm->rank == last) base = hy_shared_add(file, through);
  err = hy_coll_bcast(file->comm, &base, sizeof base, last);
  *start = base + through - etypes;
  return err;
}

int hy_shared_set(hy_file *file, int64_t value, int err) {
  if (file->comm->rank == 0 && err == MPI_SUCCESS)
    __atomic_store_n((int64_t *)file->pointer.address, value, __ATOMIC_SEQ_CST);
  return hy_file_agree(file, err, "", 0);
}

int hy_file_seek_shared(hy_file *file, int64_t offset, int whence) {
  int64_t target = 0;
  int err = hy_file_agree(file, hy_file_await_accesses(file), "offset", offset);
  if (err != MPI_SUCCESS) return err;
  if (file->comm->rank == 0) err = hy_view_seek(file, add_here(file, 0), offset, whence, &target);
  return hy_shared_set(file, target, err);
}

int hy_file_get_position_shared(hy_file *file, int64_t *offset) {
  *offset = hy_shared_add(file, 0);
  return MPI_SUCCESS;
}
