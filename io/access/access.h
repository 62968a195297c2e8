/* io/access/access.h: one read or write, from its start to its status.
 * Threads: the caller holds the process lock. */
#pragma once
#include "io/file.h"

typedef struct hy_io {
  hy_request request;
  hy_file *file;
  int how;
  bool background;  /* its system calls go to the work queue */
  hy_buffer data;   /* the user's; it holds a reference on the type */
  hy_buffer memory; /* what is read or written: the user's data, or `converted` */
  hy_region region; /* empty after an error in the arguments */
  int64_t moved;    /* bytes of the region */
  int err;          /* the first one */
  hy_cause cause;
  hy_completion step;

  /* A host copy of the data in the file's form, for a datarep that converts, and for device data in atomic
   * mode. `form` is a reference. */
  char *converted;
  hy_type *form;
  const hy_datarep *datarep;

  hy_link link; /* in the file's collectives */
} hy_io;

static inline bool hy_io_writes(const hy_io *access) { return (access->how & HY_IO_WRITE) != 0; }

static inline void hy_io_note(hy_io *access, int err) { hy_error_note(&access->err, &access->cause, err); }

/* Copies between the access's memory, from byte `index` on, and another span, in the access's direction. */
static inline int hy_io_copy(const hy_io *access, int64_t index, const hy_span *other, int64_t bytes,
                             hy_completion *done) {
  hy_span own = hy_buffer_span(&access->memory, index);
  return hy_io_writes(access) ? hy_copy(other, &own, bytes, done) : hy_copy(&own, other, bytes, done);
}

/* Both end in hy_io_complete, possibly before they return. */
void hy_io_start_independent(hy_io *access);
void hy_io_start_collective(hy_io *access);
void hy_io_complete(hy_io *access);

/* A sequence of steps that each follow the HY_PENDING rule. `step` starts the next one, or sets `ended`. A
 * failure is noted in the access, and the steps go on. */
typedef struct hy_sequence {
  hy_completion resume;
  int (*step)(struct hy_sequence *self);
  hy_io *access;
  int stage;
  bool ended;
  struct hy_join *join;
} hy_sequence;

/* Runs `done` when all its sequences have ended. It starts with a count of 1, which hy_join_release drops. */
typedef struct hy_join {
  int count;
  void (*done)(struct hy_join *self);
} hy_join;

void hy_sequence_start(hy_sequence *sequence, int (*step)(hy_sequence *), hy_io *access, hy_join *join);
void hy_join_release(hy_join *join);

static inline int hy_sequence_end(hy_sequence *sequence) {
  sequence->ended = true;
  return MPI_SUCCESS;
}
