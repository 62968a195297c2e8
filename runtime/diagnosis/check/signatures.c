#include "runtime/diagnosis/check/signatures.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/base/settings.h"
#include "runtime/engine/endpoint.h"
#include "runtime/job/store.h"

/* Programs may use a new tag for each message. Those past this many go unchecked. */
enum { MOST_CHANNELS = 1 << 16, KEY_BYTES = 64 };

typedef struct announcement {
  uint64_t context, kinds;
  int32_t source, tag, type; /* the handle of a predefined type, for the message */
  int32_t unused;
} announcement;

/* For each channel, the kinds so far in hexadecimal, and the latest type's handle. */
static hy_store sent, announced;
static int channels_sent;

/* A set with a bit for each hy_number. Bytes, pairs and mixed types match anything. */
static uint64_t kinds_of(const hy_type *type) {
  const hy_type *basic = type->basic;
  _Static_assert(HY_NUMBER_END <= 64, "a kind is a bit");
  bool matches_all = basic == NULL || (basic->family & (HY_FAMILY_BYTE | HY_FAMILY_PAIR)) != 0 ||
                     basic == hy_type_of(MPI_PACKED);
  return matches_all ? UINT64_MAX : (uint64_t)1 << basic->number;
}

static uint64_t look_up(const hy_store *store, const announcement *channel, int peer, char key[KEY_BYTES],
                        int *type) {
  snprintf(key, KEY_BYTES, "%" PRIx64 " %d %d", channel->context, peer, channel->tag);
  const char *value = hy_store_get(store, key);
  char *rest = NULL;
  uint64_t kinds = value != NULL ? strtoull(value, &rest, 16) : 0;
  if (value != NULL && type != NULL) *type = (int)strtol(rest, NULL, 10);
  return kinds;
}

static void keep(hy_store *store, const char *key, uint64_t kinds, int type) {
  char value[KEY_BYTES];
  snprintf(value, sizeof value, "%" PRIx64 " %d", kinds, type);
  hy_store_set(store, key, value);
}

static void on_announcement(hy_endpoint *from, const void *data, size_t bytes) {
  const announcement *heard = data;
  char key[KEY_BYTES];
  (void)from, (void)bytes;
  if (hy_settings.check != 0)
    keep(&announced, key, look_up(&announced, heard, heard->source, key, NULL) | heard->kinds, heard->type);
}

void hy_signatures_start(void) { hy_packet_handlers[HY_PACKET_SIGNATURE] = on_announcement; }

void hy_signatures_announce(const hy_buffer *data, int dest, int tag, const hy_comm *comm) {
  if (dest == MPI_PROC_NULL || data->bytes == 0) return;
  const hy_type *basic = data->type->basic;
  announcement own = {
      comm->context, kinds_of(data->type), comm->rank, tag, basic != NULL ? basic->object.number : 0, 0};
  char key[KEY_BYTES];
  uint64_t before = look_up(&sent, &own, dest, key, NULL);
  if ((own.kinds & ~before) == 0 || (before == 0 && channels_sent == MOST_CHANNELS)) return;
  channels_sent += before == 0;
  keep(&sent, key, before | own.kinds, own.type);
  /* A message to this process takes no packet, and would overtake one. */
  if (comm->peers[dest] == hy_peers.self)
    on_announcement(NULL, &own, sizeof own);
  else
    hy_packet_send(hy_endpoint_to(comm->scope.worker, comm->peers[dest]), HY_PACKET_SIGNATURE, &own,
                   sizeof own, NULL, 0);
}

int hy_signatures_check(const hy_status *status, const hy_type *type, const hy_comm *comm) {
  if (comm == NULL || status->bytes == 0 || status->cancelled) return MPI_SUCCESS;
  char key[KEY_BYTES];
  int handle = 0;
  uint64_t kinds = look_up(&announced, &(announcement){.context = comm->context, .tag = status->tag},
                           status->source, key, &handle);
  if (kinds == 0 || (kinds & kinds_of(type)) != 0) return MPI_SUCCESS;
  const hy_type *theirs =
      handle > 0 && handle < HY_PREDEFINED_HANDLES ? hy_type_of((MPI_Datatype)(uintptr_t)handle) : NULL;
  return hy_fail(MPI_ERR_TYPE, "the message from rank %d with tag %d was sent as %s and is received as %s",
                 status->source, status->tag, theirs != NULL ? theirs->name : "another type",
                 type->basic->name);
}
