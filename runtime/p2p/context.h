/* runtime/p2p/context.h: the numbers that keep messages apart. A message matches only a receive with the same
 * context. The low bits of a context name its stream, the next its worker, and the rest identify a
 * communicator or an exchange. Only MPI's own sends and receives use HY_STREAM_USER, so the library's traffic
 * cannot match a user's receive. Threads: any. */
#pragma once
#include "runtime/engine/tuning.h"

typedef enum hy_stream_id {
  /* Added to a communicator's context. */
  HY_STREAM_USER,
  HY_STREAM_COLLECTIVE,
  HY_STREAM_PAIRING, /* of partitioned requests */
  HY_STREAM_WINDOW,
  HY_STREAM_FILE,
  /* Added to a context that was derived for one exchange of the library's own. */
  HY_STREAM_INTERNAL,
  /* For hy_context_numbered. */
  HY_STREAM_PIECES, /* of one message */
  HY_STREAM_PARTITIONS,
  HY_STREAMS
} hy_stream_id;

/* Each kind of derivation has its own domain, so two kinds never hash the same inputs. */
typedef enum hy_domain {
  HY_DOMAIN_WORLD,        /* from the job's id */
  HY_DOMAIN_SELF,         /* from the job's id and a rank */
  HY_DOMAIN_CHILD,        /* from a communicator and the number of its children so far */
  HY_DOMAIN_COLOR,        /* from a child and what tells the parts of a split apart */
  HY_DOMAIN_INVENTED,     /* from a process and a count of its own */
  HY_DOMAIN_GROUP_TAG,    /* MPI_Comm_create_group: from a communicator and a tag */
  HY_DOMAIN_GROUP_NAME,   /* MPI_Comm_create_from_group: from a string */
  HY_DOMAIN_MEMBERS,      /* from either of those, and the group */
  HY_DOMAIN_LEADERS_TAG,  /* MPI_Intercomm_create: from a communicator and a tag */
  HY_DOMAIN_LEADERS_NAME, /* MPI_Intercomm_create_from_groups: from a string */
  HY_DOMAIN_LEADER,       /* from either of those or a connection, and the leader that sends */
  HY_DOMAIN_JOIN,         /* MPI_Comm_join: from a connection */
  HY_DOMAIN_PERSISTENT,   /* from a communicator and a collective's number */
  HY_DOMAIN_BARRIERS,     /* MPI_Ibarrier: from a communicator */
  HY_DOMAIN_CHECK,        /* from a communicator */
  HY_DOMAIN_MATCHED,      /* messages that are matched once: from a communicator, or a process and a count */
  HY_DOMAIN_PROFILE,      /* from the job's id */
} hy_domain;

enum { HY_CONTEXT_UNIT = HY_STREAMS * HY_MAX_WORKERS };

static inline int hy_context_worker_index(uint64_t context) {
  return (int)(context % HY_CONTEXT_UNIT / HY_STREAMS);
}

/* Takes a context without a stream. */
static inline uint64_t hy_context_move(uint64_t context, int worker_index) {
  return context - context % HY_CONTEXT_UNIT + (uint64_t)worker_index * HY_STREAMS;
}

/* All members compute a new context from what they already agree on, so it takes no message. It is on the
 * main worker.
 */
static inline uint64_t hy_context_derive(hy_domain domain, uint64_t parent, uint64_t number) {
  return hy_context_move(hy_hash(hy_hash(hy_hash(0, domain), parent), number), 0);
}

/* The same from another context, on that one's worker. */
static inline uint64_t hy_context_derive_beside(hy_domain domain, uint64_t parent, uint64_t number) {
  return hy_context_move(hy_context_derive(domain, parent, number), hy_context_worker_index(parent));
}

/* Deals new communicators to the workers in turn. The main worker keeps to MPI_COMM_WORLD and the process's
 * own work. */
static inline uint64_t hy_context_deal(uint64_t context, uint64_t turn) {
  return hy_context_move(context, hy_tuning.workers > 1 ? 1 + (int)(turn % (hy_tuning.workers - 1)) : 0);
}

/* A context that is given out by counting. */
static inline uint64_t hy_context_numbered(uint64_t number, int worker_index, hy_stream_id stream) {
  return hy_context_move(number * HY_CONTEXT_UNIT, worker_index) + stream;
}
