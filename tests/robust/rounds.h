/* tests/robust/rounds.h: the steps of the stress program. Each makes its buffers, communicates, and checks
 * them. */
#pragma once
#include "tests/robust/array.h"

typedef enum placing { ON_HOST, ON_DEVICE, ON_EITHER, PLACINGS } placing;

typedef struct trial {
  char name[96];
  MPI_Comm base;   /* the thread's own copy of the world */
  MPI_Comm comm;   /* made from it, and replaced now and then */
  int rank, size;  /* in `comm` */
  uint64_t shared; /* the state of the draws on which all ranks agree */
  uint64_t own;    /* and of this rank's own */
  int count;       /* of ints in a message; a multiple of 4 */
  int pattern;
  placing placing;
} trial;

typedef struct round_kind {
  const char *name;
  void (*run)(trial *t);
} round_kind;

extern const round_kind round_kinds[], one_message;
extern const int round_kind_count;
