#include "runtime/diagnosis/hang/report.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/stall.h"
#include "runtime/diagnosis/where/describe.h"

enum { FRESH_MS = 2 * HY_STALL_PERIOD_MS, GROUPS_SHOWN = 24, ITEMS_SHOWN = 8 };

typedef struct pairs {
  int count;
  int64_t (*items)[2];
} pairs;

typedef struct hy_waiting {
  hy_bytes record; /* which the texts point into */
  int64_t heard_ms, since_ms, context;
  int kind, peer, number;
  bool persistent;
  bool is_fresh; /* as of the start of the report, which takes time to read symbols */
  const char *text, *unmatched, *location;
  pairs members, begun, sizes;
  /* Worked out for each report. */
  int rank, next, walk;
} waiting;

static bool is_waiting(const waiting *one) { return one->is_fresh; }

/* It holds users' names, and goes to a terminal. */
static const char *take_text(hy_bytes *record, bool keep_lines, bool *damaged) {
  char *text = hy_bytes_take_text(record, damaged);
  if (text != NULL) hy_describe_clean(text, keep_lines);
  return text != NULL ? text : "";
}

static pairs take_pairs(hy_bytes *record, int64_t least, int64_t most, bool *damaged) {
  pairs list = {(int)hy_bytes_take_number(record, 0, HY_STALL_LIST_LIMIT, damaged), NULL};
  list.items = hy_allocate_or_abort(list.count * sizeof *list.items);
  for (int i = 0; i < 2 * list.count; i++)
    list.items[i / 2][i % 2] = hy_bytes_take_number(record, least, most, damaged);
  return list;
}

static bool decode(int size, waiting *out) {
  hy_bytes record = out->record;
  bool damaged = false;
  out->heard_ms = hy_clock_ms();
  out->since_ms = out->heard_ms - hy_bytes_take_number(&record, 0, INT64_MAX / 2, &damaged);
  out->kind = (int)hy_bytes_take_number(&record, 0, HY_STALL_FINALIZE, &damaged);
  out->peer = (int)hy_bytes_take_number(&record, -1, size - 1, &damaged);
  out->context = hy_bytes_take_number(&record, INT64_MIN, INT64_MAX, &damaged);
  out->number = (int)hy_bytes_take_number(&record, -1, HY_STALL_NUMBERS, &damaged);
  out->persistent = hy_bytes_take_number(&record, 0, 1, &damaged) != 0;
  out->text = take_text(&record, false, &damaged);
  out->unmatched = take_text(&record, false, &damaged);
  out->location = take_text(&record, true, &damaged);
  out->members = take_pairs(&record, 0, size, &damaged);
  out->begun = take_pairs(&record, INT64_MIN, INT64_MAX, &damaged);
  out->sizes = take_pairs(&record, INT64_MIN, INT64_MAX, &damaged);
  return !damaged;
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
static int find_members(const hy_hang *hang, const waiting *one,
                        bool (*test)(const waiting *other, const waiting *one), int *ranks) {
  int size = hang->size, count = 0;
  int64_t everyone[1][2] = {{0, size}};
  pairs members = one->kind == HY_STALL_FINALIZE ? (pairs){1, everyone} : one->members;
  for (int i = 0; i < members.count; i++)
    for (int64_t rank = members.items[i][0]; rank < hy_min(members.items[i][0] + members.items[i][1], size);
         rank++)
      if (count < size && test(&hang->waits[rank], one)) ranks[count++] = (int)rank;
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
static uint64_t imbalance_of(const hy_hang *hang, const waiting *one, int *ranks) {
  uint64_t sum = 0;
  if (one->members.count == HY_STALL_LIST_LIMIT) return 0;
  for (int i = find_members(hang, one, is_member, ranks); i-- > 0;) {
    int64_t balance = size_passed(&hang->waits[ranks[i]], one);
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

static bool put_imbalance(hy_bytes *out, const hy_hang *hang, int rank, int *ranks) {
  uint64_t sum = imbalance_of(hang, &hang->waits[rank], ranks);
  if (sum == 0) return false;
  hy_bytes_format(out, "the sizes differ in %s: ", hang->waits[rank].text);
  if (!put_stray_block(out, sum, true) && !put_stray_block(out, hy_stall_wrap(-sum), false))
    hy_bytes_format(out, "rank %d waits, and the ranks' counts disagree in several places", rank);
  return true;
}

/* Names one rank that passed another size to the collective that `rank` waits in, if there is any. */
static bool put_mismatch(hy_bytes *out, const hy_hang *hang, int rank, int *ranks) {
  const waiting *one = &hang->waits[rank];
  if (size_passed(one, one) < HY_STALL_NO_SIZE) return put_imbalance(out, hang, rank, ranks);
  if (find_members(hang, one, disagrees, ranks) == 0) return false;
  hy_bytes_format(out,
                  "the sizes differ in %s: rank %d passed %" PRId64 " bytes, and rank %d passed %" PRId64,
                  one->text, rank, size_passed(one, one), ranks[0], size_passed(&hang->waits[ranks[0]], one));
  return true;
}

/* Ranks that wait in one collective mostly follow each other, and one of them is enough to ask. */
bool hy_hang_put_mismatch(hy_bytes *out, const hy_hang *hang) {
  int *ranks = hy_allocate_or_abort(hang->size * sizeof *ranks);
  const waiting *asked = NULL;
  bool found = false;
  for (int rank = 0; rank < hang->size && !found; rank++) {
    const waiting *one = &hang->waits[rank];
    if (!is_waiting(one) || size_passed(one, one) == HY_STALL_NO_SIZE) continue;
    if (asked == NULL || asked->context != one->context || asked->number != one->number)
      found = put_mismatch(out, hang, rank, ranks);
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

static void put_locations(hy_bytes *out, const hy_hang *hang, waiting *const *group, int count) {
  hy_located *all = hy_allocate_or_abort(count * sizeof *all);
  for (int i = 0; i < count; i++) {
    int rank = group[i]->rank;
    all[i] = (hy_located){rank, hang->host_names != NULL ? hang->host_names[hang->host_of[rank]] : NULL,
                          group[i]->location};
  }
  hy_describe_locations(out, all, count);
  free(all);
}

/* Also points each member's `next` at a rank that it waits for. */
static void put_group(hy_bytes *out, const hy_hang *hang, waiting *const *group, int count, bool shown,
                      int *ranks) {
  int64_t since_ms = 0;
  for (int i = 0; i < count; i++) {
    ranks[i] = group[i]->rank;
    since_ms = hy_max(since_ms, group[i]->since_ms);
  }
  hy_bytes_format(out, "  ");
  hy_describe_ranks(out, ranks, count);
  hy_bytes_format(out, ", for %.1f s: %s", (double)(hy_clock_ms() - since_ms) / 1000, group[0]->text);
  if (group[0]->peer >= 0) put_peers(out, group, count);
  int absent = find_members(hang, group[0], is_absent, ranks), blocker = -1;
  if (absent > 0) {
    hy_bytes_format(out, "; not joined by ");
    hy_describe_ranks(out, ranks, absent);
  } else if (shows_who_joined(group[0])) {
    hy_bytes_format(out, "; no rank is missing, so the arguments may differ");
  }
  hy_bytes_format(out, "\n");
  if (shown) put_locations(out, hang, group, count);
  while (absent-- > 0)
    if (is_waiting(&hang->waits[ranks[absent]])) blocker = ranks[absent];
  for (int i = 0; i < count; i++) group[i]->next = group[i]->peer >= 0 ? group[i]->peer : blocker;
}

static void put_groups(hy_bytes *out, const hy_hang *hang, waiting **all, int count, int *ranks) {
  hy_bytes hidden = {0};
  int groups = 0;
  qsort(all, count, sizeof *all, compare_ranks);
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && compare_waits(all[first], all[end]) == 0) end++;
    bool shown = groups++ < GROUPS_SHOWN;
    put_group(shown ? out : &hidden, hang, all + first, end - first, shown, ranks);
    hy_bytes_clear(&hidden);
  }
  hy_bytes_free(&hidden);
  if (groups > GROUPS_SHOWN) hy_bytes_format(out, "  and %d more kinds of wait\n", groups - GROUPS_SHOWN);
}

static void put_cycles(hy_bytes *out, const hy_hang *hang) {
  waiting *waits = hang->waits;
  for (int start = 0, cycles = 0; start < hang->size && cycles < ITEMS_SHOWN; start++) {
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

static void put_unmatched(hy_bytes *out, const hy_hang *hang) {
  int count = 0;
  for (int rank = 0; rank < hang->size; rank++) {
    const waiting *one = &hang->waits[rank];
    if (is_waiting(one) && one->unmatched[0] != '\0' && count++ < ITEMS_SHOWN)
      hy_bytes_format(out, "  unmatched at rank %d: %s\n", rank, one->unmatched);
  }
  if (count > ITEMS_SHOWN)
    hy_bytes_format(out, "  unmatched messages wait at %d more ranks\n", count - ITEMS_SHOWN);
}

static void forget(waiting *one) {
  hy_bytes_free(&one->record);
  free(one->members.items);
  free(one->begun.items);
  free(one->sizes.items);
}

static bool was_heard_lately(const waiting *one) {
  return one->text != NULL && hy_clock_ms() - one->heard_ms < FRESH_MS;
}

static void refresh(hy_hang *hang) {
  for (int rank = 0; hang->waits != NULL && rank < hang->size; rank++)
    hang->waits[rank].is_fresh = was_heard_lately(&hang->waits[rank]);
}

static void provide_waits(hy_hang *hang) {
  if (hang->waits == NULL) hang->waits = hy_allocate_or_abort(hang->size * sizeof(waiting));
}

bool hy_hang_hear(hy_hang *hang, int rank, hy_bytes *record) {
  waiting heard = {.record = *record};
  *record = (hy_bytes){0};
  bool whole = decode(hang->size, &heard);
  provide_waits(hang);
  forget(whole ? &hang->waits[rank] : &heard);
  if (whole) hang->waits[rank] = heard;
  return whole;
}

void hy_hang_clear(hy_hang *hang) {
  for (int rank = 0; hang->waits != NULL && rank < hang->size; rank++) forget(&hang->waits[rank]);
  free(hang->waits);
  hang->waits = NULL;
}

bool hy_hang_is_waiting(const hy_hang *hang, int rank) {
  return hang->waits != NULL && is_waiting(&hang->waits[rank]);
}

bool hy_hang_all_have_waited(hy_hang *hang, int64_t seconds) {
  refresh(hang);
  for (int rank = 0; rank < hang->size; rank++)
    if (!hy_hang_is_waiting(hang, rank) ||
        (hang->waits[rank].heard_ms - hang->waits[rank].since_ms) / 1000 < seconds)
      return false;
  return true;
}

void hy_hang_put_waits(hy_bytes *out, hy_hang *hang, const char *headline, const char *job) {
  provide_waits(hang);
  int count = 0, *ranks = hy_allocate_or_abort(hang->size * sizeof *ranks);
  waiting **all = hy_allocate_or_abort(hang->size * sizeof *all);
  refresh(hang);
  for (int rank = 0; rank < hang->size; rank++) {
    waiting *one = &hang->waits[rank];
    one->rank = rank;
    one->next = one->walk = -1;
    if (is_waiting(one)) all[count++] = one;
  }
  hy_bytes_format(out, "halyard: %s%d of %d ranks%s are waiting in MPI:\n", headline, count, hang->size, job);
  put_groups(out, hang, all, count, ranks);
  free(all);
  free(ranks);
}

void hy_hang_put_causes(hy_bytes *out, const hy_hang *hang) {
  put_unmatched(out, hang);
  put_cycles(out, hang);
  hy_bytes mismatch = {0};
  if (hy_hang_put_mismatch(&mismatch, hang)) hy_bytes_format(out, "  %s\n", hy_bytes_front(&mismatch));
  hy_bytes_free(&mismatch);
}
