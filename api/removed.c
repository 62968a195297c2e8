#include "api/removed.h"

#include <stdatomic.h>
#include <stdio.h>

#include "runtime/base/settings.h"
#include "runtime/engine/lock.h"

void hy_note_removed(const char *successor) {
  static _Atomic(const char *) reported[32];
  if (hy_settings.check == 0) return;
  for (size_t i = 0; i < HY_LENGTH(reported); i++) {
    const char *found = NULL;
    if (atomic_compare_exchange_strong(&reported[i], &found, hy_thread.call)) break;
    if (found == hy_thread.call) return;
  }
  fprintf(stderr, "halyard: MPI-3.0 removed %s; use %s\n", hy_thread.call, successor);
}

int hy_type_ub(const hy_type *type, int64_t *displacement) {
  *displacement = type->lb + type->extent;
  return MPI_SUCCESS;
}
