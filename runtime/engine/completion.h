/* runtime/engine/completion.h: how an operation that cannot end at once reports its end. */
#pragma once
#include "runtime/base/compiler.h"

/* A function that takes a completion returns HY_PENDING and later calls it, once, from the engine. Any other
 * return value is the outcome, and then the completion is not called. Embed it and use HY_CONTAINER. */
enum { HY_PENDING = -1 };
typedef struct hy_completion {
  void (*run)(struct hy_completion *self, int err);
} hy_completion;

/* Passes an outcome that came at once on to the completion, for callers that treat both cases alike. */
static inline void hy_completion_follow(hy_completion *done, int started) {
  if (started != HY_PENDING) done->run(done, started);
}

/* A call that waits in a list until another thread makes it. Its owner embeds it. */
typedef struct hy_callback {
  void (*run)(struct hy_callback *self);
  struct hy_callback *next;
} hy_callback;
