/* io/access/exchange.h: a collective access in two phases.
 * The span of all ranks' regions is cut into one domain for each aggregator, and a domain into chunks of
 * cb_buffer_size bytes. A rank's share of a domain is the part of its data that lies there, and it describes
 * that to the aggregator once. Both sides then work out which bytes each chunk holds, so there are no global
 * rounds, and empty chunks cost nothing.
 * Threads: the caller holds the process lock. */
#pragma once
#include "io/access/access.h"
#include "runtime/p2p/transfer.h"

/* What each rank tells all others about its access. */
typedef struct hy_io_summary {
  int64_t low, high; /* the file positions between which its data lies */
  int64_t bytes, runs;
  int64_t independent; /* its region cannot be aggregated */
  int64_t err;         /* in its arguments */
  int64_t local;       /* all ranks share one page cache */
  hy_buffering buffering;
} hy_io_summary;

typedef struct hy_io_exchange {
  hy_io *access;
  hy_io_summary *summaries; /* by rank */
  int64_t origin, domain_bytes, chunk_bytes;
  int aggregators;
  hy_join join;
} hy_io_exchange;

/* The first message to an aggregator. The layout follows, unless there is none. */
typedef struct hy_share {
  int64_t origin, offset, bytes, layout_bytes;
} hy_share;

enum { HY_TAG_SHARE, HY_TAG_DATA };

/* Aggregators are spread evenly over the ranks. */
static inline int hy_aggregator_rank(const hy_io_exchange *exchange, int aggregator) {
  return (int)((int64_t)aggregator * exchange->access->file->comm->size / exchange->aggregators);
}

static inline int64_t hy_domain_start(const hy_io_exchange *exchange, int aggregator) {
  return exchange->origin + aggregator * exchange->domain_bytes;
}

/* Whether the rank describes a share of that domain, which may turn out empty. */
static inline bool hy_domain_is_used_by(const hy_io_exchange *exchange, int aggregator, int rank) {
  const hy_io_summary *summary = &exchange->summaries[rank];
  return summary->bytes > 0 && summary->low < hy_domain_start(exchange, aggregator + 1) &&
         summary->high > hy_domain_start(exchange, aggregator);
}

/* The file position at which the chunk around `position` ends, unless its domain ends first. */
static inline int64_t hy_chunk_end(const hy_io_exchange *exchange, int64_t position) {
  return position + exchange->chunk_bytes -
         (position - exchange->origin) % exchange->domain_bytes % exchange->chunk_bytes;
}

/* The part of the access's own region in a domain, and where in the region it starts. */
hy_region hy_domain_share(const hy_io_exchange *exchange, int aggregator, int64_t *index);

/* A message with a completion that resumes a sequence. */
typedef struct hy_io_message {
  hy_transfer transfer;
  hy_sequence *sequence;
} hy_io_message;
int hy_io_message_start(hy_io_message *message, hy_sequence *sequence, bool sending, int rank, int tag,
                        hy_buffer data);

/* Each adds one to the exchange's join until it has finished. */
void hy_contribute(hy_io_exchange *exchange, int aggregator);
void hy_aggregate(hy_io_exchange *exchange, int aggregator);
