#include "tools/mpirun/front/report.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/job/pmi/wire.h"

enum { FRESH_MS = 2 * HY_STALL_PERIOD_MS, GROUPS_SHOWN = 24, ITEMS_SHOWN = 8, MISMATCH_SECONDS = 2 };

typedef struct pairs {
  int count;
  int64_t (*items)[2];
} pairs;

typedef struct hy_waiting {
  hy_arena arena;
  int64_t heard_ms, since_ms, context;
  int kind, peer, number;
  bool persistent;
  const char *text, *unmatched;
  pairs members, begun, sizes;
  /* Worked out for each report. */
  int rank, next, walk;
} waiting;

static bool is_waiting(const waiting *one) {
  return one->text != NULL && hy_clock_ms() - one->heard_ms < FRESH_MS;
}

static const char *take_text(hy_arena *arena, hy_bytes *record, bool *damaged) {
  const char *text = hy_bytes_take_text(record, damaged);
  char *copy = hy_arena_format(arena, "%s", text != NULL ? text : "");
  for (char *at = copy; *at != '\0'; at++)
    if ((unsigned char)*at < ' ') *at = '?'; /* it holds users' names, and goes to a terminal */
  return copy;
}

static pairs take_pairs(hy_arena *arena, hy_bytes *record, int64_t least, int64_t most, bool *damaged) {
  pairs list = {(int)hy_bytes_take_number(record, 0, HY_STALL_LIST_LIMIT, damaged), NULL};
  list.items = hy_arena_allocate(arena, list.count * sizeof *list.items);
  for (int i = 0; i < 2 * list.count; i++)
    list.items[i / 2][i % 2] = hy_bytes_take_number(record, least, most, damaged);
  return list;
}

static bool decode(const char *hexadecimal, int size, waiting *out) {
  hy_bytes record = {0};
  bool damaged = !hy_wire_decode(&record, hexadecimal);
  out->heard_ms = hy_clock_ms();
  out->since_ms = out->heard_ms - hy_bytes_take_number(&record, 0, INT64_MAX / 2, &damaged);
  out->kind = (int)hy_bytes_take_number(&record, 0, HY_STALL_FINALIZE, &damaged);
  out->peer = (int)hy_bytes_take_number(&record, -1, size - 1, &damaged);
  out->context = hy_bytes_take_number(&record, INT64_MIN, INT64_MAX, &damaged);
  out->number = (int)hy_bytes_take_number(&record, -1, HY_STALL_NUMBERS, &damaged);
  out->persistent = hy_bytes_take_number(&record, 0, 1, &damaged) != 0;
  out->text = take_text(&out->arena, &record, &damaged);
  out->unmatched = take_text(&out->arena, &record, &damaged);
  out->members = take_pairs(&out->arena, &record, 0, size, &damaged);
  out->begun = take_pairs(&out->arena, &record, INT64_MIN, INT64_MAX, &damaged);
  out->sizes = take_pairs(&out->arena, &record, INT64_MIN, INT64_MAX, &damaged);
  hy_bytes_free(&record);
  return !damaged;
}

/* Such as "ranks 0-3, 8". */
static void put_ranks(hy_bytes *out, const int *ranks, int count) {
  hy_bytes_format(out, count == 1 ? "rank" : "ranks");
  int i = 0;
  for (int runs = 0; i < count && runs < ITEMS_SHOWN; runs++) {
    int first = i++;
    while (i < count && ranks[i] == ranks[i - 1] + 1) i++;
    hy_bytes_format(out, "%s %d", runs > 0 ? "," : "", ranks[first]);
    if (i - first > 1) hy_bytes_format(out, "-%d", ranks[i - 1]);
  }
  if (i < count) hy_bytes_format(out, " and %d more", count - i);
}

static void put_peers(hy_bytes *out, waiting *const *group, int count) {
  bool one_peer = true;
  for (int i = 0; i < count; i++) one_peer &= group[i]->peer == group[0]->peer;
  hy_bytes_format(out, group[0]->kind == HY_STALL_SEND ? " to " : " from ");
  if (one_peer) {
    hy_bytes_format(out, "rank %d", group[0]->peer);
    return;
  }
  for (int i = 0; i < hy_min(count, ITEMS_SHOWN); i++)
    hy_bytes_format(out, "%s %d", i > 0 ? "," : "ranks", group[i]->peer);
  hy_bytes_format(out, count > ITEMS_SHOWN ? " and so on" : " respectively");
}

/* Ranks do not count the starts of a persistent request. */
static bool shows_who_joined(const waiting *one) { return one->number >= 0 && !one->persistent; }

static bool is_absent(const waiting *other, const waiting *one) {
  if (one->kind == HY_STALL_COLLECTIVE && !shows_who_joined(one)) return false;
  if (!is_waiting(other)) return true;
  if (one->kind == HY_STALL_FINALIZE) return other->kind != HY_STALL_FINALIZE;
  for (int i = 0; i < other->begun.count; i++)
    if (other->begun.items[i][0] == one->context) return other->begun.items[i][1] <= one->number;
  return true;
}

/* Fills `ranks`, which has room for all, with the members of the call that `one` waits in that pass the test.
 * Returns how many they are. */
static int find_members(const hy_run *run, const waiting *one,
                        bool (*test)(const waiting *other, const waiting *one), int *ranks) {
  int size = run->plan.size, count = 0;
  int64_t everyone[1][2] = {{0, size}};
  pairs members = one->kind == HY_STALL_FINALIZE ? (pairs){1, everyone} : one->members;
  for (int i = 0; i < members.count; i++)
    for (int64_t rank = members.items[i][0]; rank < hy_min(members.items[i][0] + members.items[i][1], size);
         rank++)
      if (count < size && test(&run->waits[rank], one)) ranks[count++] = (int)rank;
  return count;
}

/* The size that `other` passed to the collective that `one` waits in, as hy_stall_keep_size has it. */
static int64_t size_passed(const waiting *other, const waiting *one) {
  int64_t call = hy_stall_call(one->context, one->number);
  for (int i = 0; one->number >= 0 && i < other->sizes.count; i++)
    if (other->sizes.items[i][0] == call) return other->sizes.items[i][1];
  return HY_STALL_NO_SIZE;
}

static bool disagrees(const waiting *other, const waiting *one) {
  int64_t own = size_passed(one, one), theirs = size_passed(other, one);
  return own >= 0 && theirs >= 0 && own != theirs;
}

static bool is_member(const waiting *other, const waiting *one) {
  (void)other, (void)one;
  return true;
}

/* Returns 0 if the blocks of the collective that `one` waits in pair up, or if some member has not told. */
static uint64_t imbalance_of(const hy_run *run, const waiting *one, int *ranks) {
  uint64_t sum = 0;
  if (one->members.count == HY_STALL_LIST_LIMIT) return 0;
  for (int i = find_members(run, one, is_member, ranks); i-- > 0;) {
    int64_t balance = size_passed(&run->waits[ranks[i]], one);
    if (balance >= HY_STALL_NO_SIZE) return 0;
    sum += hy_stall_sum(balance);
  }
  return hy_stall_wrap(sum);
}

static bool put_stray_block(hy_bytes *out, uint64_t weight, bool sent) {
  int mask = (1 << HY_STALL_RANK_BITS) - 1;
  int from = (int)(weight >> HY_STALL_RANK_BITS & mask), to = (int)(weight & mask);
  if (hy_stall_weight(from, to, 0) != weight) return false;
  hy_bytes_format(out, "rank %d sends %s to rank %d, which expects %s", from, sent ? "a block" : "nothing",
                  to, sent ? "nothing" : "a block");
  return true;
}

static bool put_imbalance(hy_bytes *out, const hy_run *run, int rank, int *ranks) {
  uint64_t sum = imbalance_of(run, &run->waits[rank], ranks);
  if (sum == 0) return false;
  hy_bytes_format(out, "the sizes differ in %s: ", run->waits[rank].text);
  if (!put_stray_block(out, sum, true) && !put_stray_block(out, hy_stall_wrap(-sum), false))
    hy_bytes_format(out, "rank %d waits, and the ranks' counts disagree in several places", rank);
  return true;
}

/* Names one rank that passed another size to the collective that `rank` waits in, if there is any. */
static bool put_mismatch(hy_bytes *out, const hy_run *run, int rank, int *ranks) {
  const waiting *one = &run->waits[rank];
  if (size_passed(one, one) < HY_STALL_NO_SIZE) return put_imbalance(out, run, rank, ranks);
  if (find_members(run, one, disagrees, ranks) == 0) return false;
  hy_bytes_format(out,
                  "the sizes differ in %s: rank %d passed %" PRId64 " bytes, and rank %d passed %" PRId64,
                  one->text, rank, size_passed(one, one), ranks[0], size_passed(&run->waits[ranks[0]], one));
  return true;
}

/* Ranks that wait in one collective mostly follow each other, and one of them is enough to ask. */
static bool put_first_mismatch(hy_bytes *out, const hy_run *run) {
  int *ranks = hy_allocate_or_abort(run->plan.size * sizeof *ranks);
  const waiting *asked = NULL;
  bool found = false;
  for (int rank = 0; rank < run->plan.size && !found; rank++) {
    const waiting *one = &run->waits[rank];
    if (!is_waiting(one) || size_passed(one, one) == HY_STALL_NO_SIZE) continue;
    if (asked == NULL || asked->context != one->context || asked->number != one->number)
      found = put_mismatch(out, run, rank, ranks);
    asked = one;
  }
  free(ranks);
  return found;
}

/* Ranks are alike if they differ only in their peer. Those in one collective are alike among themselves. */
static int compare_waits(const waiting *a, const waiting *b) {
  int order = strcmp(a->text, b->text);
  if (order == 0) order = (a->peer < 0) - (b->peer < 0);
  if (order != 0 || a->kind != HY_STALL_COLLECTIVE) return order;
  return a->context != b->context ? (a->context < b->context ? -1 : 1) : a->number - b->number;
}

static int compare_ranks(const void *left, const void *right) {
  const waiting *a = *(waiting *const *)left, *b = *(waiting *const *)right;
  int order = compare_waits(a, b);
  return order != 0 ? order : a->rank - b->rank;
}

/* Also points each member's `next` at a rank that it waits for. */
static void put_group(hy_bytes *out, const hy_run *run, waiting *const *group, int count, int *ranks) {
  int64_t since_ms = 0;
  for (int i = 0; i < count; i++) {
    ranks[i] = group[i]->rank;
    since_ms = hy_max(since_ms, group[i]->since_ms);
  }
  hy_bytes_format(out, "  ");
  put_ranks(out, ranks, count);
  hy_bytes_format(out, ", for %.1f s: %s", (double)(hy_clock_ms() - since_ms) / 1000, group[0]->text);
  if (group[0]->peer >= 0) put_peers(out, group, count);
  int absent = find_members(run, group[0], is_absent, ranks), blocker = -1;
  if (absent > 0) {
    hy_bytes_format(out, "; not joined by ");
    put_ranks(out, ranks, absent);
  } else if (shows_who_joined(group[0])) {
    hy_bytes_format(out, "; no rank is missing, so the arguments may differ");
  }
  hy_bytes_format(out, "\n");
  while (absent-- > 0)
    if (is_waiting(&run->waits[ranks[absent]])) blocker = ranks[absent];
  for (int i = 0; i < count; i++) group[i]->next = group[i]->peer >= 0 ? group[i]->peer : blocker;
}

static void put_groups(hy_bytes *out, const hy_run *run, waiting **all, int count, int *ranks) {
  hy_bytes hidden = {0};
  int groups = 0;
  qsort(all, count, sizeof *all, compare_ranks);
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && compare_waits(all[first], all[end]) == 0) end++;
    put_group(groups++ < GROUPS_SHOWN ? out : &hidden, run, all + first, end - first, ranks);
    hy_bytes_clear(&hidden);
  }
  hy_bytes_free(&hidden);
  if (groups > GROUPS_SHOWN) hy_bytes_format(out, "  and %d more kinds of wait\n", groups - GROUPS_SHOWN);
}

static void put_cycles(hy_bytes *out, const hy_run *run) {
  waiting *waits = run->waits;
  for (int start = 0, cycles = 0; start < run->plan.size && cycles < ITEMS_SHOWN; start++) {
    int at = start;
    for (; at >= 0 && waits[at].walk < 0; at = waits[at].next) waits[at].walk = start;
    if (at < 0 || waits[at].walk != start) continue;
    cycles++;
    hy_bytes_format(out, "  a cycle of waits: rank %d", at);
    int length = 1;
    for (int rank = waits[at].next; rank != at; rank = waits[rank].next)
      if (length++ < ITEMS_SHOWN) hy_bytes_format(out, " -> %d", rank);
    if (length > ITEMS_SHOWN) hy_bytes_format(out, " -> %d more", length - ITEMS_SHOWN);
    hy_bytes_format(out, " -> %d\n", at);
  }
}

static void put_unmatched(hy_bytes *out, const hy_run *run) {
  int count = 0;
  for (int rank = 0; rank < run->plan.size; rank++) {
    const waiting *one = &run->waits[rank];
    if (is_waiting(one) && one->unmatched[0] != '\0' && count++ < ITEMS_SHOWN)
      hy_bytes_format(out, "  unmatched at rank %d: %s\n", rank, one->unmatched);
  }
  if (count > ITEMS_SHOWN)
    hy_bytes_format(out, "  unmatched messages wait at %d more ranks\n", count - ITEMS_SHOWN);
}

static void put_others(hy_bytes *out, const hy_run *run, int *ranks) {
  static const char *const doings[] = {[HY_RANK_STARTED] = "has not called MPI_Init",
                                       [HY_RANK_INITIALIZED] = "not waiting in MPI",
                                       [HY_RANK_FINALIZED] = "past MPI_Finalize",
                                       [HY_RANK_IDLE] = "no session is open"};
  for (size_t state = 0; state < HY_LENGTH(doings); state++) {
    int count = 0;
    for (int rank = 0; rank < run->plan.size; rank++)
      if (run->states[rank] == state && !is_waiting(&run->waits[rank])) ranks[count++] = rank;
    if (count == 0) continue;
    hy_bytes_format(out, "  ");
    put_ranks(out, ranks, count);
    hy_bytes_format(out, ": %s\n", doings[state]);
  }
}

static void provide_waits(hy_run *run) {
  if (run->waits == NULL) run->waits = hy_arena_allocate(&hy_front.arena, run->plan.size * sizeof(waiting));
}

static void report(hy_run *run, const char *headline) {
  provide_waits(run);
  int size = run->plan.size, count = 0;
  waiting **all = hy_allocate_or_abort(size * sizeof *all);
  int *ranks = hy_allocate_or_abort(size * sizeof *ranks);
  for (int rank = 0; rank < size; rank++) {
    waiting *one = &run->waits[rank];
    one->rank = rank;
    one->next = one->walk = -1;
    if (is_waiting(one)) all[count++] = one;
  }
  hy_bytes out = {0};
  hy_bytes_format(&out, "halyard: %s%d of %d ranks%s are waiting in MPI:\n", headline, count, size,
                  run->number > 0 ? hy_arena_format(&hy_front.arena, " of spawned job %d", run->number) : "");
  put_groups(&out, run, all, count, ranks);
  put_others(&out, run, ranks);
  put_unmatched(&out, run);
  put_cycles(&out, run);
  hy_bytes mismatch = {0};
  if (put_first_mismatch(&mismatch, run)) hy_bytes_format(&out, "  %s\n", hy_bytes_front(&mismatch));
  hy_bytes_free(&mismatch);
  hy_output_note(STDERR_FILENO, hy_bytes_front(&out));
  hy_bytes_free(&out);
  free(ranks);
  free(all);
}

void hy_report_print(void) {
  for (hy_run *run = hy_front.runs; run != NULL; run = run->next) report(run, "");
}

void hy_report_forget(hy_run *run) {
  for (int rank = 0; run->waits != NULL && rank < run->plan.size; rank++)
    hy_arena_free(&run->waits[rank].arena);
  run->waits = NULL;
}

static bool all_have_waited(const hy_run *run, int64_t seconds) {
  for (const waiting *one = run->waits; one < run->waits + run->plan.size; one++)
    if (!is_waiting(one) || (one->heard_ms - one->since_ms) / 1000 < seconds) return false;
  return true;
}

/* While any rank goes on, the call may yet end, and return an error that the program handles. */
static void end_if_sizes_differ(hy_run *run) {
  hy_bytes mismatch = {0};
  if (all_have_waited(run, MISMATCH_SECONDS) && put_first_mismatch(&mismatch, run))
    hy_front_fail(MPI_ERR_NOT_SAME, SIGTERM, "the job hung because %s", hy_bytes_front(&mismatch));
  hy_bytes_free(&mismatch);
}

void hy_report_hear(hy_run *run, int rank, const char *record) {
  provide_waits(run);
  waiting heard = {0};
  if (!decode(record, run->plan.size, &heard)) {
    hy_arena_free(&heard.arena);
    return;
  }
  hy_arena_free(&run->waits[rank].arena);
  run->waits[rank] = heard;
  /* Looking when rank 0 speaks keeps the work in proportion to the ranks. */
  if (rank != 0 || hy_settings.stall_seconds == 0) return;
  end_if_sizes_differ(run);
  if (run->reported || !all_have_waited(run, hy_settings.stall_seconds)) return;
  run->reported = true;
  report(run, "the job seems to hang, and goes on. ");
}
