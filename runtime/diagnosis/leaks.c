/* A tracked object is given its integer, which it loses when it is freed. */
#include "runtime/diagnosis/leaks.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/datatype/type.h"
#include "runtime/engine/lock.h"
#include "runtime/job/bytes.h"

typedef struct origin {
  const hy_object *object;
  const char *call;
} origin;

static origin *origins; /* indexed by the object's integer */
static int capacity;

void hy_leaks_track(hy_object *object) {
  int number = hy_handle_to_int(hy_object_handle(object));
  if (number < HY_PREDEFINED_HANDLES) return;
  if (number >= capacity) {
    origin *grown = hy_allocate_or_abort(2 * (size_t)number * sizeof *grown);
    if (capacity > 0) memcpy(grown, origins, capacity * sizeof *grown);
    free(origins);
    origins = grown;
    capacity = (int)hy_min(2 * (int64_t)number, INT32_MAX);
  }
  origins[number] = (origin){object, hy_thread.call};
}

/* Returns what the object is, if it is still the user's. */
static const char *leaked_as(int number) {
  const hy_object *object = origins[number].object;
  if (object == NULL || hy_handle_from_int(number) != object) return NULL;
  if (object->kind == HY_KIND_TYPE) {
    const hy_type *type = (const hy_type *)object;
    return !type->predefined && type->handles > 0 ? "datatype" : NULL;
  }
  if (object->kind == HY_KIND_COMM) return "communicator";
  if (object->kind == HY_KIND_WIN) return "window";
  return object->kind == HY_KIND_REQUEST ? "request" : NULL;
}

int hy_leaks_check(void) {
  hy_bytes text = {0};
  for (int number = HY_PREDEFINED_HANDLES; number < capacity; number++) {
    const char *kind = leaked_as(number), *call = origins[number].call;
    if (kind == NULL) continue;
    int count = 0;
    for (int other = number; other < capacity; other++) {
      if (origins[other].call != call || leaked_as(other) != kind) continue;
      origins[other].object = NULL;
      count++;
    }
    hy_bytes_format(&text, "%s %d %s%s from %s", hy_bytes_size(&text) > 0 ? "," : "", count, kind,
                    count > 1 ? "s" : "", call);
  }
  int err =
      hy_bytes_size(&text) == 0 ? MPI_SUCCESS : hy_fail(MPI_ERR_OTHER, "not freed:%s", hy_bytes_front(&text));
  hy_bytes_free(&text);
  return err;
}
