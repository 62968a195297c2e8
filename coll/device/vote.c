#include "coll/device/provider.h"
#include "coll/node/board.h"
#include "config.h"
#include "runtime/base/error.h"

enum {
  FREE_VOTES = 3, /* in vain, before calls begin to skip */
  LONGEST_SKIP_LOG = 8,
  /* Ballots use the call's second tag, which is free outside inter-communicators. So a rank that passed a
   * wrong size, and does not vote, never takes one for data. */
  BALLOT_TAG = 1,
  ALWAYS_VOTE_BYTES = 1 << 20, /* beside this much data a vote costs nothing that could be measured */
};

/* The last resort: the ordinary algorithms with messages alone, because a board reduces on the CPU. */
static hy_suitability suits_messages(const hy_collective *collective) {
  if (!hy_collective_reduces_on_gpus(collective)) return HY_UNSUITED;
  return hy_collective_on_board(collective) ? HY_SUITED_ALWAYS : HY_SUITED;
}

static void plan_messages(hy_vote *vote) {
  hy_vote_accept(vote);
  hy_collective_plan_ordinary(vote->collective, NULL);
}

static const hy_provider messages_provider = {.suits = suits_messages, .plan = plan_messages};

/* Best first. */
static const hy_provider *const providers[] = {
#if HALYARD_HAVE_GPU
    &hy_nccl_provider,
#endif
    &hy_shared_gpu_provider, &hy_short_fused_provider, &hy_domains_provider,
    &hy_fused_provider,      &messages_provider,
};
enum { PROVIDERS = HY_LENGTH(providers), ALL_PROVIDERS = (1 << PROVIDERS) - 1 };

void hy_vote_history_init(hy_vote_history *history, const hy_comm *comm, const hy_team *team) {
  bool votes = HALYARD_HAVE_GPU && comm->remote_group == NULL && team->size > 1 && hy_team_in_this_job(team);
  *history = (hy_vote_history){HY_LIST_INIT(history->queue), .retired = votes ? 0 : ALL_PROVIDERS};
}

void hy_vote_history_deinit(hy_vote_history *history) { hy_domains_release(history->domains); }

static void release_history(void *history) { hy_vote_history_deinit(history); }

static bool always_votes(const hy_collective *collective) {
  return (collective->always_votes & ~collective->history->retired) != 0;
}

void hy_vote_find_providers(hy_collective *collective) {
  hy_schedule *schedule = &collective->schedule;
  collective->providers = collective->always_votes = 0;
  if (collective->board != NULL && !collective->board->has_gpu_driver) return;
  if (collective->persistent) {
    collective->history = hy_schedule_allocate(schedule, sizeof *collective->history);
    hy_vote_history_init(collective->history, schedule->comm, collective->team);
    hy_schedule_own(schedule, release_history, collective->history);
  }
  for (int i = 0; i < PROVIDERS; i++) {
    if ((collective->history->retired >> i & 1) != 0) continue;
    hy_suitability answer = providers[i]->suits(collective);
    collective->providers |= (answer != HY_UNSUITED) << i;
    collective->always_votes |= (answer == HY_SUITED_ALWAYS) << i;
  }
  if (collective->persistent || collective->common_bytes >= ALWAYS_VOTE_BYTES)
    collective->always_votes = collective->providers;
}

static unsigned candidates(const hy_collective *collective) {
  return collective->providers & ~collective->history->retired;
}

/* Ask once for each call, when the votes before it have closed. */
static bool skips_vote(const hy_collective *collective) {
  struct hy_vote_backoff *backoff = &collective->history->backoff[collective->kind];
  if (candidates(collective) == 0) return true;
  if (backoff->skips == 0 || always_votes(collective)) return false;
  backoff->skips--;
  return true;
}

/* A retired provider never returns, so this may be read before earlier votes have closed. */
bool hy_vote_is_due(const hy_collective *collective) {
  return candidates(collective) != 0 &&
         (!hy_list_empty(&collective->history->queue) || !skips_vote(collective));
}

static void close_vote(hy_vote *vote, bool served) {
  struct hy_vote_backoff *backoff = &vote->history->backoff[vote->collective->kind];
  hy_list_remove(&vote->link);
  if (vote->busy || always_votes(vote->collective)) return;
  backoff->in_vain = served ? 0 : hy_min(backoff->in_vain + 1, FREE_VOTES + LONGEST_SKIP_LOG);
  if (backoff->in_vain > FREE_VOTES) backoff->skips = 1 << (backoff->in_vain - FREE_VOTES);
}

static void ask_next_provider(hy_vote *vote) {
  while (vote->unasked != 0) {
    vote->asked = __builtin_ctz(vote->unasked);
    vote->unasked &= vote->unasked - 1;
    if (vote->rehearsal && !providers[vote->asked]->rehearses) continue;
    hy_lock_merge();
    providers[vote->asked]->plan(vote);
    return;
  }
  close_vote(vote, false);
  if (!vote->rehearsal) hy_collective_plan_ordinary(vote->collective, vote->collective->board);
}

void hy_vote_accept(hy_vote *vote) { close_vote(vote, true); }

void hy_vote_decline(hy_vote *vote, hy_decline scope) {
  if (scope == HY_DECLINE_ALWAYS || (scope == HY_DECLINE_CALL && vote->rehearsal))
    vote->history->retired |= 1U << vote->asked;
  vote->busy |= scope == HY_DECLINE_BUSY;
  ask_next_provider(vote);
}

static int count_ballots(hy_schedule *schedule, void *argument) {
  hy_vote *vote = argument;
  const hy_ballot *total = &vote->ballot;
  schedule->tag -= BALLOT_TAG;
  bool all_on_host = total->on_device == 0 && total->on_host > 0;
  if (all_on_host || total->has_driver == 0 || schedule->err != MPI_SUCCESS) {
    for (int i = 0; i < PROVIDERS && !vote->on_host; i++)
      if ((vote->unasked >> i & 1) != 0 && providers[i]->withdraw != NULL) providers[i]->withdraw(vote);
    vote->unasked = 0;
  }
  /* Some rank's call differs so much that it has not voted, and its data lies on the board in place of a
   * ballot. */
  if (schedule->err != MPI_SUCCESS) {
    hy_list_remove(&vote->link);
    return MPI_SUCCESS;
  }
  if (total->has_driver == 0 || (all_on_host && vote->collective->persistent))
    vote->history->retired = ALL_PROVIDERS;
  schedule->on_gpus = total->on_device > 0;
  ask_next_provider(vote);
  return MPI_SUCCESS;
}

static void fill_ballot(hy_vote *vote) {
  uint64_t devices = vote->collective->schedule.devices;
  vote->ballot = (hy_ballot){hy_device != NULL, vote->on_host, devices != 0,
                             .on_one_gpu = __builtin_popcountll(devices) == 1};
  for (int i = 0; i < PROVIDERS && !vote->on_host; i++)
    if ((vote->unasked >> i & 1) != 0 && providers[i]->cast != NULL) providers[i]->cast(vote);
}

static int open_vote(hy_schedule *schedule, void *argument) {
  hy_vote *vote = argument;
  hy_collective *collective = vote->collective;
  if (collective->persistent) hy_list_append(&vote->history->queue, &vote->link);
  if (vote->history->queue.next != &vote->link) return HY_AGAIN;
  if (vote->deferred && skips_vote(collective)) {
    hy_list_remove(&vote->link);
    hy_collective_plan_ordinary(collective, collective->board);
    return MPI_SUCCESS;
  }
  schedule->board = vote->rehearsal ? NULL : collective->board;
  vote->schedule = schedule;
  vote->busy = false;
  vote->unasked = candidates(collective);
  fill_ballot(vote);
  schedule->tag += BALLOT_TAG;
  hy_plan_totals(schedule, collective->team, &vote->ballot, sizeof vote->ballot);
  hy_step_call(schedule, count_ballots, vote);
  return MPI_SUCCESS;
}

/* It starts NCCL, and finds the persistent requests that need no vote at each start. */
static void rehearse(hy_vote *vote) {
  hy_schedule *schedule = &vote->collective->schedule, *rehearsal = NULL;
  if (hy_schedule_create(schedule->comm, false, sizeof *rehearsal, &rehearsal) != MPI_SUCCESS)
    hy_fatal("out of memory for a collective operation");
  rehearsal->context = schedule->context;
  rehearsal->tag = schedule->tag;
  rehearsal->number = schedule->number;
  vote->rehearsal = true;
  hy_step_call(rehearsal, open_vote, vote);
  hy_schedule_note(schedule, hy_schedule_run(rehearsal));
  vote->rehearsal = false;
}

static bool has_data(const hy_collective *call) {
  if (hy_coll_reduces(call->kind)) return call->reduction.in.bytes > 0;
  return hy_buffers_bytes(&call->send, call->send.list != NULL ? call->listed_sends : 1) > 0 ||
         hy_buffers_bytes(&call->receive, call->receive.list != NULL ? call->listed_receives : 1) > 0;
}

void hy_vote_plan(hy_collective *collective) {
  hy_schedule *schedule = &collective->schedule;
  hy_vote *vote = hy_schedule_allocate(schedule, sizeof *vote);
  *vote = (hy_vote){.collective = collective,
                    .history = collective->history,
                    .on_host = schedule->devices == 0 && has_data(collective)};
  if (!vote->on_host && hy_device != NULL) hy_lock_merge();
  for (int i = 0; i < PROVIDERS && !vote->on_host; i++)
    if ((candidates(collective) >> i & 1) != 0 && providers[i]->prepare != NULL) providers[i]->prepare(vote);
  if (collective->persistent && collective->may_wait) rehearse(vote);
  if (candidates(collective) == 0) {
    hy_collective_plan_ordinary(collective, collective->board);
    return;
  }
  vote->deferred = collective->persistent || !hy_list_empty(&vote->history->queue);
  if (!collective->persistent) hy_list_append(&vote->history->queue, &vote->link);
  hy_step_call(schedule, open_vote, vote);
}
