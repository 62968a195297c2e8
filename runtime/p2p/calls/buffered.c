/* Buffered sends. The attached buffer is a budget and is never touched: the copies lie in our own memory, so
 * the buffer may be of any kind, and fragmentation never refuses a send that fits. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/p2p/calls/p2p.h"

typedef struct attachment {
  hy_extension extension;
  void *address;
  int64_t bytes, used;
  hy_link entries; /* oldest first */
  bool detached;
} attachment;

/* A message on its way, or a flush that waits for the entries before it. */
typedef struct entry {
  hy_link link;
  attachment *owner;
  hy_request *flush;
  hy_transfer transfer;
  char data[];
} entry;

hy_extension *hy_process_buffer;

static void settle(attachment *buffer) {
  HY_LIST_EACH (link, &buffer->entries) {
    entry *first = HY_CONTAINER(link, entry, link);
    if (first->flush == NULL) return;
    hy_request_complete(first->flush, MPI_SUCCESS);
    hy_list_remove(link);
    free(first);
  }
  if (buffer->detached) free(buffer);
}

static void abandon(hy_extension *extension) {
  attachment *buffer = (attachment *)extension;
  buffer->detached = true;
  settle(buffer);
}

int hy_buffer_attach(hy_extension **slot, void *address, int64_t bytes) {
  if (*slot != NULL) return hy_fail(MPI_ERR_BUFFER, "a buffer is already attached");
  if (address == MPI_BUFFER_AUTOMATIC) bytes = 0;
  if (bytes < 0) return hy_fail(MPI_ERR_ARG, "size is %" PRId64 ", and must not be negative", bytes);
  if (address == NULL && bytes > 0)
    return hy_fail(MPI_ERR_BUFFER, "buffer is NULL, with a size of %" PRId64, bytes);
  attachment *buffer = malloc(sizeof *buffer);
  if (buffer == NULL) return hy_fail_memory("an attached buffer");
  *buffer = (attachment){.extension.destroy = abandon, .address = address, .bytes = bytes};
  hy_list_init(&buffer->entries);
  *slot = &buffer->extension;
  return MPI_SUCCESS;
}

int hy_buffer_detach(hy_extension **slot, void *address_out, int64_t *bytes) {
  int err = hy_buffer_flush(slot);
  if (err != MPI_SUCCESS) return err;
  attachment *buffer = (attachment *)*slot;
  void *address = buffer != NULL ? buffer->address : NULL;
  memcpy(address_out, &address, sizeof address);
  *bytes = buffer != NULL ? buffer->bytes : 0;
  *slot = NULL;
  if (buffer != NULL) abandon(&buffer->extension);
  return MPI_SUCCESS;
}

static void destroy_flush(hy_object *object) { free(object); }

int hy_buffer_iflush(hy_extension **slot, hy_request **out) {
  static const hy_request_kind kind = {.name = "flush", .may_free_active = true};
  hy_request *request = malloc(sizeof *request);
  entry *marker = malloc(sizeof *marker);
  if (request == NULL || marker == NULL) {
    free(request);
    free(marker);
    return hy_fail_memory("a request");
  }
  hy_request_init(request, &kind, NULL, destroy_flush);
  hy_request_activate(request);
  marker->flush = *out = request;
  attachment none = {.entries = HY_LIST_INIT(none.entries)};
  attachment *buffer = *slot != NULL ? (attachment *)*slot : &none;
  hy_list_append(&buffer->entries, &marker->link);
  settle(buffer);
  return MPI_SUCCESS;
}

int hy_buffer_flush(hy_extension **slot) {
  hy_request *request = NULL;
  int err = hy_buffer_iflush(slot, &request);
  return err == MPI_SUCCESS ? hy_request_finish(request, MPI_STATUS_IGNORE) : err;
}

static void on_sent(hy_completion *done, int err) {
  entry *sent = HY_CONTAINER(done, entry, transfer.done);
  attachment *buffer = sent->owner;
  if (err != MPI_SUCCESS)
    hy_fatal("a buffered send to rank %d failed after its call had returned",
             sent->transfer.endpoint->peer->world_rank);
  buffer->used -= sent->transfer.buffer.bytes;
  hy_list_remove(&sent->link);
  free(sent);
  settle(buffer);
}

static attachment *buffer_of(const hy_comm *comm) {
  hy_extension *found = comm->extensions[HY_COMM_BUFFER];
  if (found == NULL && comm->scope.session != NULL) found = comm->scope.session->buffer;
  return (attachment *)(found != NULL ? found : hy_process_buffer);
}

static bool fits(const attachment *buffer, int64_t bytes) {
  return buffer->address == MPI_BUFFER_AUTOMATIC || bytes <= buffer->bytes - buffer->used;
}

static int check_room(const attachment *buffer, int64_t bytes) {
  if (buffer == NULL) return hy_fail(MPI_ERR_BUFFER, "no buffer is attached for buffered sends");
  while (!fits(buffer, bytes) && hy_progress()) continue;
  if (fits(buffer, bytes)) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_BUFFER,
                 "the message has %" PRId64 " bytes, and the attached buffer has %" PRId64 " of %" PRId64
                 " free",
                 bytes, buffer->bytes - buffer->used, buffer->bytes);
}

HY_NOINLINE int hy_send_buffered(const hy_buffer *data, int dest, int tag, hy_comm *comm) {
  if (dest == MPI_PROC_NULL) return MPI_SUCCESS;
  hy_lock_merge(); /* a buffer serves the communicators of several workers */
  hy_envelope envelope = hy_envelope_of(comm, comm->rank, tag);
  int err = check_room(buffer_of(comm), data->bytes);
  if (err != MPI_SUCCESS || hy_transfer_try_send(data, comm->peers[dest], envelope)) return err;

  entry *sent = malloc(sizeof *sent + data->bytes);
  if (sent == NULL) return hy_fail_memory("a copy of the data to send");
  err = hy_buffer_snapshot(data, sent->data);
  if (err == MPI_SUCCESS) err = check_room(buffer_of(comm), data->bytes); /* other threads may have run */
  if (err != MPI_SUCCESS) {
    free(sent);
    return err;
  }
  sent->owner = buffer_of(comm);
  sent->flush = NULL;
  sent->owner->used += data->bytes;
  hy_list_append(&sent->owner->entries, &sent->link);
  hy_buffer copy = sent->transfer.buffer = hy_buffer_of_bytes(sent->data, data->bytes);
  sent->transfer.done.run = on_sent;
  /* To this process, a second copy would only move the message out of the budget. */
  bool to_self = comm->peers[dest] == hy_peers.self;
  hy_completion_follow(&sent->transfer.done, hy_transfer_send(&sent->transfer, &copy, comm->peers[dest],
                                                              envelope, to_self ? HY_SEND_SYNCHRONOUS : 0));
  return MPI_SUCCESS;
}
