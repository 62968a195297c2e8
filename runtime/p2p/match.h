/* runtime/p2p/match.h: pairs messages with receives in MPI's order, in constant time.
 * Ownership: entries are embedded in their owners; the matcher only links them.
 * Threads:   each worker has a matcher, and the caller holds its lock. */
#pragma once
#include "runtime/base/list.h"

typedef struct hy_envelope {
  uint64_t context;
  int source, tag;
} hy_envelope;

typedef struct hy_match_entry {
  hy_link link;
  hy_envelope key;
} hy_match_entry;

typedef struct hy_posted {
  hy_match_entry entry;
  uint64_t order;
} hy_posted;

/* A receive names the source or not, and the tag or not. A waiting message is filed under each such pattern.
 */
enum { HY_PATTERNS = 4 };
typedef struct hy_unexpected {
  hy_match_entry entries[HY_PATTERNS]; /* entries[0].key is the envelope */
  hy_link arrival;
} hy_unexpected;

typedef struct hy_match_table {
  hy_link *chains;
  unsigned bits;
  size_t count;
} hy_match_table;

typedef struct hy_matcher {
  hy_match_table posted, unexpected;
  size_t posted_with[HY_PATTERNS], posted_wildcards;
  uint64_t postings;
  unsigned filed_patterns; /* a bit for each */
  hy_link arrivals;        /* the waiting messages, oldest first */
} hy_matcher;

/* Takes a zeroed matcher. */
void hy_matcher_init(hy_matcher *matcher);

void hy_match_post(hy_matcher *matcher, hy_posted *receive, hy_envelope pattern);
void hy_match_withdraw(hy_matcher *matcher, hy_posted *receive);
/* Removes and returns the oldest receive that accepts the envelope, or NULL. */
hy_posted *hy_match_take_posted(hy_matcher *matcher, hy_envelope envelope);
bool hy_match_is_awaited(hy_matcher *matcher, hy_envelope envelope);

void hy_match_store(hy_matcher *matcher, hy_unexpected *message, hy_envelope envelope);
void hy_match_remove(hy_matcher *matcher, hy_unexpected *message);
/* Returns the oldest waiting message that the pattern accepts, or NULL. */
hy_unexpected *hy_match_find_unexpected(hy_matcher *matcher, hy_envelope pattern);
