/* A tracked object is given its integer, which it loses when it is freed. */
#include "runtime/diagnosis/leaks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/datatype/type.h"
#include "runtime/diagnosis/where/describe.h"
#include "runtime/diagnosis/where/stack.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"

enum { FRAMES_KEPT = 6, PLACES_SHOWN = 16 };

typedef struct origin {
  const hy_object *object;
  const char *call;
  uintptr_t frames[FRAMES_KEPT]; /* 0 past the last */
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
  hy_stack stack;
  hy_stack_of_caller(&stack);
  origins[number] = (origin){.object = object, .call = hy_thread.call};
  memcpy(origins[number].frames, stack.frames, hy_min(stack.count, FRAMES_KEPT) * sizeof *stack.frames);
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

/* Counts the leaks like this one, and forgets them. */
static int take_alike(int number, const char *kind) {
  int count = 0;
  for (int other = number; other < capacity; other++) {
    if (origins[other].call != origins[number].call || leaked_as(other) != kind ||
        memcmp(origins[other].frames, origins[number].frames, sizeof origins->frames) != 0)
      continue;
    origins[other].object = NULL;
    count++;
  }
  return count;
}

typedef struct leak {
  const char *kind, *call;
  int count;
  hy_bytes place;
} leak;

static void describe_place(const origin *made, hy_bytes *out) {
  hy_stack stack = {0};
  for (int i = 0; i < FRAMES_KEPT && made->frames[i] != 0; i++) stack.frames[stack.count++] = made->frames[i];
  char location[HY_LOCATION_BYTES];
  hy_location_write(&stack, NULL, location);
  hy_describe_locations(out, &(hy_located){-1, NULL, location}, 1);
}

/* Returns the new length of the list. A loop that the compiler has unrolled is still one place. */
static int add_leak(leak *leaks, int count, leak found) {
  for (leak *known = leaks; known < leaks + count; known++) {
    if (known->call != found.call || known->kind != found.kind ||
        strcmp(hy_bytes_front(&known->place), hy_bytes_front(&found.place)) != 0)
      continue;
    known->count += found.count;
    hy_bytes_free(&found.place);
    return count;
  }
  leaks[count] = found;
  return count + 1;
}

void hy_leaks_report(void) {
  leak leaks[PLACES_SHOWN];
  int places = 0, others = 0;
  for (int number = HY_PREDEFINED_HANDLES; number < capacity; number++) {
    leak found = {.kind = leaked_as(number), .call = origins[number].call};
    if (found.kind == NULL) continue;
    if (places == PLACES_SHOWN) {
      origins[number].object = NULL;
      others++;
      continue;
    }
    found.count = take_alike(number, found.kind);
    describe_place(&origins[number], &found.place);
    places = add_leak(leaks, places, found);
  }
  for (leak *one = leaks; one < leaks + places; one++) {
    fprintf(stderr, "halyard: rank %d: warning: not freed: %d %s%s from %s\n%s", hy_job.rank, one->count,
            one->kind, one->count > 1 ? "s" : "", one->call, hy_bytes_front(&one->place));
    hy_bytes_free(&one->place);
  }
  if (others > 0)
    fprintf(stderr, "halyard: rank %d: warning: not freed: %d more handles\n", hy_job.rank, others);
}
