/* runtime/p2p/messaging.h: all that a worker keeps for its messages.
 * Threads: the caller holds the worker's lock. */
#pragma once
#include "runtime/base/memory/pool.h"
#include "runtime/memory/pipeline.h"
#include "runtime/p2p/context.h"
#include "runtime/p2p/match.h"
#include "runtime/p2p/request.h"

enum { HY_MESSAGE_POOLS = 4 };

/* See flow.h. */
typedef struct hy_flow {
  hy_poller poller;
  int64_t waiting_bytes; /* in the messages that wait for receives */
  int64_t rise_bytes;    /* of the limit, over the setting */
  hy_link throttled;     /* endpoints */
  int64_t sampled_ns, sampled_bytes;
  unsigned polls;
  int64_t send_allowance;   /* bytes that may be sent before the next poll */
  uint64_t allowance_polls; /* the worker's, when that was last renewed */
} hy_flow;

typedef struct hy_messaging {
  hy_matcher matcher;
  hy_flow flow;
  hy_pool requests, messages[HY_MESSAGE_POOLS];
  hy_request sent;            /* stands for every send that has ended as it began */
  hy_link probed;             /* messages that a matched probe has taken, and that wait for their receives */
  uint64_t numbered_contexts; /* given out so far */
  hy_pipeline_queue pipelines[2]; /* indexed by whether they send */
  hy_poller linger_poller;        /* see protocol/linger.c */
  int64_t next_linger_look_ns;
} hy_messaging;

static inline hy_messaging *hy_messaging_of(const hy_worker *worker) {
  return (hy_messaging *)worker->parts[HY_PART_MESSAGES];
}

static inline hy_worker *hy_context_worker(uint64_t context) {
  return &hy_workers[hy_context_worker_index(context)];
}

/* Makes the worker ready for messages, unless it is. The caller holds all locks, and then this one's too. */
int hy_messaging_start(hy_worker *worker);

/* A context on that worker, which no other call in this job returns. Its messages must have this process's
 * world rank as their source. */
uint64_t hy_messaging_new_context(hy_worker *worker, hy_stream_id stream);
