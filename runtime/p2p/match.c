/* Both queues are hash tables whose chains keep their order. A receive is filed under its own pattern, and an
 * arriving message tries each pattern that is in use. A waiting message is filed under each pattern that has
 * been asked for, so a program without wildcards pays for one. */
#include "runtime/p2p/match.h"

#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/trace.h"

enum { ANY_SOURCE = 1, ANY_TAG = 2, FIRST_BITS = 6 };

static unsigned pattern_of(hy_envelope key) {
  return (key.source == MPI_ANY_SOURCE ? ANY_SOURCE : 0) | (key.tag == MPI_ANY_TAG ? ANY_TAG : 0);
}

static hy_envelope widen(hy_envelope envelope, unsigned pattern) {
  if (pattern & ANY_SOURCE) envelope.source = MPI_ANY_SOURCE;
  if (pattern & ANY_TAG) envelope.tag = MPI_ANY_TAG;
  return envelope;
}

static hy_link *chain_of(const hy_match_table *in, hy_envelope key) {
  uint64_t mixed = key.context ^ ((uint64_t)(uint32_t)key.tag << 32 | (uint32_t)key.source);
  return &in->chains[(mixed ^ mixed >> 32) * 0x9e3779b97f4a7c15U >> (64 - in->bits)];
}

static HY_COLD void resize(hy_match_table *old, unsigned bits) {
  hy_match_table grown = {hy_allocate_or_abort(sizeof(hy_link) << bits), bits, old->count};
  for (size_t i = 0; i < (size_t)1 << bits; i++) hy_list_init(&grown.chains[i]);
  for (size_t i = 0; old->chains != NULL && i < (size_t)1 << old->bits; i++)
    HY_LIST_EACH (link, &old->chains[i])
      hy_list_append(chain_of(&grown, HY_CONTAINER(link, hy_match_entry, link)->key), link);
  free(old->chains);
  *old = grown;
}

void hy_matcher_init(hy_matcher *matcher) {
  matcher->filed_patterns = 1;
  hy_list_init(&matcher->arrivals);
  resize(&matcher->posted, FIRST_BITS);
  resize(&matcher->unexpected, FIRST_BITS);
}

static void insert(hy_match_table *in, hy_match_entry *entry, hy_envelope key) {
  if (HY_UNLIKELY(++in->count >> in->bits != 0)) resize(in, in->bits + 2);
  entry->key = key;
  hy_list_append(chain_of(in, key), &entry->link);
}

static hy_match_entry *find(const hy_match_table *in, hy_envelope key) {
  const hy_link *chain = chain_of(in, key);
  for (hy_link *link = chain->next; link != chain; link = link->next) {
    hy_match_entry *entry = HY_CONTAINER(link, hy_match_entry, link);
    if (entry->key.context == key.context && entry->key.source == key.source && entry->key.tag == key.tag)
      return entry;
  }
  return NULL;
}

static void count_posted(hy_matcher *matcher, hy_envelope key, int change) {
  hy_count(HY_COUNTER_POSTED_RECEIVES, change);
  if (HY_LIKELY((key.source | key.tag) >= 0)) return;
  matcher->posted_with[pattern_of(key)] += change;
  matcher->posted_wildcards += change;
}

void hy_match_post(hy_matcher *matcher, hy_posted *receive, hy_envelope pattern) {
  receive->order = matcher->postings++;
  count_posted(matcher, pattern, 1);
  insert(&matcher->posted, &receive->entry, pattern);
}

void hy_match_withdraw(hy_matcher *matcher, hy_posted *receive) {
  count_posted(matcher, receive->entry.key, -1);
  matcher->posted.count--;
  hy_list_remove(&receive->entry.link);
}

static HY_NOINLINE hy_posted *oldest_with_wildcards(hy_matcher *matcher, hy_posted *oldest,
                                                    hy_envelope envelope) {
  for (unsigned pattern = 1; pattern < HY_PATTERNS; pattern++) {
    hy_posted *other = matcher->posted_with[pattern] > 0
                           ? (hy_posted *)find(&matcher->posted, widen(envelope, pattern))
                           : NULL;
    if (other != NULL && (oldest == NULL || other->order < oldest->order)) oldest = other;
  }
  return oldest;
}

static inline hy_posted *oldest_posted(hy_matcher *matcher, hy_envelope envelope) {
  hy_posted *receive = (hy_posted *)find(&matcher->posted, envelope);
  return matcher->posted_wildcards > 0 ? oldest_with_wildcards(matcher, receive, envelope) : receive;
}

bool hy_match_is_awaited(hy_matcher *matcher, hy_envelope envelope) {
  return oldest_posted(matcher, envelope) != NULL;
}

hy_posted *hy_match_take_posted(hy_matcher *matcher, hy_envelope envelope) {
  hy_posted *receive = oldest_posted(matcher, envelope);
  if (receive != NULL) hy_match_withdraw(matcher, receive);
  return receive;
}

void hy_match_store(hy_matcher *matcher, hy_unexpected *message, hy_envelope envelope) {
  hy_count(HY_COUNTER_UNEXPECTED_MESSAGES, 1);
  hy_list_append(&matcher->arrivals, &message->arrival);
  for (unsigned left = matcher->filed_patterns; left != 0; left &= left - 1)
    insert(&matcher->unexpected, &message->entries[__builtin_ctz(left)],
           widen(envelope, __builtin_ctz(left)));
}

void hy_match_remove(hy_matcher *matcher, hy_unexpected *message) {
  hy_count(HY_COUNTER_UNEXPECTED_MESSAGES, -1);
  hy_list_remove(&message->arrival);
  for (unsigned left = matcher->filed_patterns; left != 0; left &= left - 1) {
    hy_list_remove(&message->entries[__builtin_ctz(left)].link);
    matcher->unexpected.count--;
  }
}

static HY_COLD void file_under(hy_matcher *matcher, unsigned pattern) {
  matcher->filed_patterns |= 1U << pattern;
  HY_LIST_EACH (link, &matcher->arrivals) {
    hy_unexpected *message = HY_CONTAINER(link, hy_unexpected, arrival);
    insert(&matcher->unexpected, &message->entries[pattern], widen(message->entries[0].key, pattern));
  }
}

hy_unexpected *hy_match_find_unexpected(hy_matcher *matcher, hy_envelope key) {
  if (matcher->unexpected.count == 0) return NULL;
  unsigned pattern = pattern_of(key);
  if (HY_UNLIKELY((matcher->filed_patterns >> pattern & 1) == 0)) file_under(matcher, pattern);
  hy_match_entry *entry = find(&matcher->unexpected, key);
  return entry != NULL ? (hy_unexpected *)(entry - pattern) : NULL;
}
