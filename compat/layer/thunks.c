#include <pthread.h>

#include "compat/layer/callbacks.h"
#include "compat/layer/calls.h"

enum { THUNKS = 1024 };

static struct {
  hy_function *function;
  hy_adapter *adapter;
} targets[THUNKS];

typedef intptr_t word;

/* Out of line, so that a thunk is a few instructions. */
HY_NOINLINE static int run(word a, word b, word c, word d, word e, word f, word g, int thunk) {
  return targets[thunk].adapter(targets[thunk].function, (word[]){a, b, c, d, e, f, g});
}

/* These apply X to every number below THUNKS, written in octal. */
#define EACH_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_32(X, a, b, c, d) EACH_8(X, a) EACH_8(X, b) EACH_8(X, c) EACH_8(X, d)
#define EACH_64(X, n) EACH_32(X, n##0, n##1, n##2, n##3) EACH_32(X, n##4, n##5, n##6, n##7)
#define EACH_256(X, a, b, c, d) EACH_64(X, a) EACH_64(X, b) EACH_64(X, c) EACH_64(X, d)
#define EACH_512(X, n) EACH_256(X, n##0, n##1, n##2, n##3) EACH_256(X, n##4, n##5, n##6, n##7)
#define EACH_THUNK(X) EACH_512(X, 00) EACH_512(X, 01)

#define DEFINE(n)                                                                \
  static int thunk_##n(word a, word b, word c, word d, word e, word f, word g) { \
    return run(a, b, c, d, e, f, g, n);                                          \
  }
#define LIST(n) (hy_function *)thunk_##n,
EACH_THUNK(DEFINE)
static hy_function *const thunks[THUNKS] = {EACH_THUNK(LIST)};

hy_function *hy_adapt(hy_function *function, hy_adapter *adapter) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  if (function == NULL || function == (hy_function *)MPI_COMM_DUP_FN) return function;
  pthread_mutex_lock(&mutex);
  int i = 0;
  while (i < THUNKS && targets[i].function != NULL &&
         (targets[i].function != function || targets[i].adapter != adapter))
    i++;
  if (i == THUNKS) hy_end_job("a program for MPICH or Open MPI may have 1024 different callback functions");
  if (targets[i].function == NULL) {
    targets[i].function = function;
    targets[i].adapter = adapter;
  }
  pthread_mutex_unlock(&mutex);
  return thunks[i];
}
