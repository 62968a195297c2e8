/* Peers of other jobs. No launcher vouches for them, so their addresses come on cards, and UCX reports their
 * end. A process says farewell before it exits; one that vanishes without, while a communicator holds it,
 * ends this job too, which would otherwise wait for it for ever. */
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/job.h"
#include "transports/transports.h"
#include "transports/ucx/address.h"

typedef struct card_head {
  uint64_t job;
  int32_t world_rank, node;
} card_head;

typedef struct foreigner {
  hy_peer peer;
  hy_link link; /* in `present`, then in `vanished`, then in none */
  bool said_farewell;
  bool answered, gone;
  size_t address_bytes;
  char address[];
} foreigner;

static hy_link present = HY_LIST_INIT(present), vanished = HY_LIST_INIT(vanished);

static bool leaving; /* this process needs nobody any more */

static foreigner *foreigner_of(const hy_peer *peer) { return HY_CONTAINER(peer, foreigner, peer); }

bool hy_ucx_is_gone(const hy_peer *peer) { return peer->job != hy_job.id && foreigner_of(peer)->gone; }

/* The verdict waits until UCX has nothing more to deliver, since the farewell may be among that. */
static bool bury(void);
static hy_poller burial = {.poll = bury};

static bool bury(void) {
  while (hy_ucx_poll()) {
  }
  HY_LIST_EACH (link, &vanished) {
    foreigner *other = HY_CONTAINER(link, foreigner, link);
    if (!leaving && !other->said_farewell && other->peer.communicators > 0)
      hy_fatal("rank %d of a connected job has failed, or cannot be reached", other->peer.world_rank);
    hy_list_remove(link);
    hy_ucx_close(&other->peer);
  }
  hy_poller_remove(&burial);
  return true;
}

static void on_error(void *argument, ucp_ep_h endpoint, ucs_status_t status) {
  (void)endpoint, (void)status;
  foreigner *other = argument;
  if (other->gone) return;
  other->gone = true;
  hy_list_remove(&other->link);
  hy_list_append(&vanished, &other->link);
  hy_poller_add(&burial);
}

int hy_ucx_describe_foreign(hy_peer *peer, ucp_ep_params_t *parameters, void **address, size_t *bytes) {
  foreigner *other = foreigner_of(peer);
  if (other->gone) return hy_fail(MPI_ERR_OTHER, "its job has ended");
  parameters->field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
  parameters->err_mode = UCP_ERR_HANDLING_MODE_PEER;
  parameters->err_handler = (ucp_err_handler_t){on_error, other};
  *bytes = other->address_bytes;
  *address = memcpy(hy_allocate_or_abort(*bytes), other->address, *bytes);
  return MPI_SUCCESS;
}

enum { FAREWELL, FAREWELL_AWAITING_ANSWER, ANSWER };

static void say(foreigner *other, uint64_t word) {
  hy_packet_send(&other->peer, HY_PACKET_FAREWELL, &word, sizeof word, NULL, 0);
}

static void on_farewell(hy_peer *from, const void *data, size_t bytes) {
  if (from->job == hy_job.id || bytes != sizeof(uint64_t)) return;
  foreigner *other = foreigner_of(from);
  uint64_t word = *(const uint64_t *)data;
  other->answered |= word == ANSWER;
  other->said_farewell |= word != ANSWER;
  if (word == FAREWELL_AWAITING_ANSWER) say(other, ANSWER);
}

/* An answer shows that all we sent has arrived. After MPI_Comm_disconnect that is known, and waiting is
 * wrong. */
static bool owes_answer(const foreigner *other) {
  return other->peer.connection != NULL && !other->answered && !other->said_farewell &&
         (other->peer.communicators > 0 || !other->peer.disconnected);
}

static bool all_answered(void) {
  HY_LIST_EACH (link, &present)
    if (owes_answer(HY_CONTAINER(link, foreigner, link))) return false;
  return true;
}

void hy_ucx_leave_foreign(void) {
  leaving = true;
  HY_LIST_EACH (link, &present) {
    foreigner *other = HY_CONTAINER(link, foreigner, link);
    if (other->peer.connection != NULL && !other->said_farewell)
      say(other, owes_answer(other) ? FAREWELL_AWAITING_ANSWER : FAREWELL);
  }
  HY_WAIT_UNTIL(all_answered());
}

int hy_transports_card(hy_bytes *card) {
  int err = hy_ucx_start();
  if (err == MPI_SUCCESS) err = hy_helper_start_watch();
  if (err != MPI_SUCCESS) return err;
  hy_helper_watch(hy_own_bell);
  hy_bytes_append(card, &(card_head){hy_job.id, hy_job.rank, hy_peers.self->node}, sizeof(card_head));
  return hy_ucx_address_pack(HY_UCX_THIS_HOST | HY_UCX_OTHER_HOSTS, card);
}

int hy_transports_introduce(const void *card, size_t bytes, hy_peer **out) {
  card_head head = {.world_rank = -1};
  if (bytes > sizeof head) memcpy(&head, card, sizeof head);
  hy_peer *peer = hy_peer_find(head.job, head.world_rank);
  if (peer == NULL && (head.world_rank < 0 || head.job == hy_job.id))
    return hy_fail(MPI_ERR_OTHER, "another process has described itself wrongly");
  if (peer == NULL) {
    foreigner *other = hy_allocate_or_abort(sizeof *other + bytes - sizeof head);
    other->address_bytes = bytes - sizeof head;
    memcpy(other->address, (const char *)card + sizeof head, other->address_bytes);
    hy_list_append(&present, &other->link);
    peer = &other->peer;
    hy_peer_add(peer, head.job, head.world_rank, head.node);
    peer->transport = &hy_ucx_transport;
    hy_packet_handlers[HY_PACKET_FAREWELL] = on_farewell;
  }
  peer->disconnected = false;
  *out = peer;
  return MPI_SUCCESS;
}
