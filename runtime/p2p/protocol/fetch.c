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
  if (err != MPI_SUCCESS) hy_fatal("cannot take over a message from rank %d", copy->peer->world_rank);
  free(self);
  copy->filled = copy->capacity;
  if (copy->receive != NULL) hy_transfer_when_ready(copy->receive, hy_receive_deliver);
}

/* Receiving destroys a message, so a twin is received. */
void hy_message_fetch(hy_message *message) {
  hy_offer *offer = &message->offer;
  hy_message *twin = hy_message_create(message->peer, offer->envelope, offer->bytes, message->capacity);
  twin->offer = *offer;
  twin->token = message->token;
  twin->filled = message->filled;
  memcpy(twin->data, message->data, message->capacity);

  fetch *self = hy_allocate_or_abort(sizeof *self);
  self->transfer.done.run = on_fetched;
  self->copy = message->copy = hy_message_create(message->peer, offer->envelope, offer->bytes, offer->bytes);
  self->copy->offer.enclosed = self->copy->offer.fetched = true;
  offer->send = NULL;
  offer->deferred = false;
  hy_buffer room = hy_buffer_of_bytes(self->copy->data, offer->bytes);
  hy_completion_follow(&self->transfer.done, hy_transfer_receive_message(&self->transfer, &room, twin));
}
