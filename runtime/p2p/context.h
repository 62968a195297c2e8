/* runtime/p2p/context.h: the numbers that keep messages apart. A message matches only a receive with the same
 * context. The low bits of a context name its stream, and the rest identify a communicator or an exchange.
 * Only MPI's own sends and receives use HY_STREAM_USER, so the library's traffic cannot match a user's
 * receive. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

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
  HY_DOMAIN_CHECK,        /* from a communicator */
  HY_DOMAIN_PROFILE,      /* from the job's id */
} hy_domain;

/* All members compute a new context from what they already agree on, so it takes no message. */
static inline uint64_t hy_context_derive(hy_domain domain, uint64_t parent, uint64_t number) {
  return hy_hash(hy_hash(hy_hash(0, domain), parent), number) & ~(uint64_t)(HY_STREAMS - 1);
}

/* A context that one process gives out by counting. Its messages have that process's world rank as their
 * source, so no two in a job are alike. */
static inline uint64_t hy_context_numbered(hy_stream_id stream, uint64_t job, uint64_t number) {
  return (job + number) * HY_STREAMS + stream;
}
