/* Ends a send that waits for its receive, by receiving its data into a copy. The message keeps its place, and
 * the user's receive later takes the copy. */
#include <stdlib.h>

#include "runtime/p2p/protocol/protocol.h"

typedef struct fetch {
  hy_transfer transfer;
  hy_message *copy;
} fetch;

static void on_fetched(hy_completion *done, int err) {
  fetch *self = HY_CONTAINER(done, fetch, transfer.done);
  hy_message *copy = self->copy;
  if (err != MPI_SUCCESS)
    hy_fatal("cannot take over a message from rank %d", copy->endpoint->peer->world_rank);
  free(self);
  copy->filled = copy->capacity;
  if (copy->receive != NULL) hy_transfer_when_ready(copy->receive, hy_receive_deliver);
}

/* Receiving destroys a message, so a twin is received. */
void hy_message_fetch(hy_message *message) {
  hy_header *header = &message->header;
  hy_message *twin = hy_message_create(message->endpoint, header->envelope, header->bytes, message->capacity);
  twin->header = *header;
  twin->token = message->token;
  twin->filled = message->filled;
  memcpy(twin->data, message->data, message->capacity);

  fetch *self = hy_allocate_or_abort(sizeof *self);
  self->transfer.done.run = on_fetched;
  self->copy = message->copy =
      hy_message_create(message->endpoint, header->envelope, header->bytes, header->bytes);
  self->copy->header.enclosed = self->copy->header.fetched = true;
  header->send = NULL;
  header->deferred = false;
  hy_buffer room = hy_buffer_of_bytes(self->copy->data, header->bytes);
  hy_completion_follow(&self->transfer.done, hy_transfer_receive_message(&self->transfer, &room, twin));
}
