#include "runtime/object/object.h"

#include "runtime/base/error.h"
#include "runtime/engine/lock.h"
#include "runtime/object/errhandler.h"
#include "runtime/object/info.h"
#include "runtime/object/session.h"

hy_object *hy_predefined[HY_PREDEFINED_HANDLES];

/* These may be used before MPI starts. */
__attribute__((constructor)) static void predefine(void) {
  hy_object_predefine(&hy_errors_are_fatal.object);
  hy_object_predefine(&hy_errors_abort.object);
  hy_object_predefine(&hy_errors_return.object);
  hy_object_predefine(&hy_group_empty.object);
  hy_object_predefine((hy_object *)hy_info_env);
}

/* Block k holds the slots of the numbers from 2^k up to the next power. Blocks never move, so readers need no
 * lock. A slot holds an object's address, or twice the next free number plus one. */
HY_EXPORT uintptr_t halyard_fortran_handles[HY_PREDEFINED_HANDLES];
static uintptr_t *blocks[31] = {[__builtin_ctz(HY_PREDEFINED_HANDLES)] = halyard_fortran_handles};
static int first_free, first_unused = HY_PREDEFINED_HANDLES;

static int block_of(int number) { return 31 - __builtin_clz((unsigned)number); }

static uintptr_t *slot_of(int number) {
  if (HY_LIKELY(number < 2 * HY_PREDEFINED_HANDLES))
    return &halyard_fortran_handles[number - HY_PREDEFINED_HANDLES];
  return &blocks[block_of(number)][number - (1 << block_of(number))];
}

HY_COLD static int unused_number(void) {
  int number = first_unused;
  if (number == INT32_MAX) hy_fatal("more than 2^31 handles have been converted to integers");
  if (blocks[block_of(number)] == NULL)
    blocks[block_of(number)] = hy_allocate_or_abort(number * sizeof(uintptr_t));
  /* Releases the block to hy_handle_from_int. */
  __atomic_store_n(&first_unused, number + 1, __ATOMIC_RELEASE);
  return number;
}

static inline int give_number(hy_object *object) {
  int number = first_free;
  if (number != 0) {
    first_free = (int)(*slot_of(number) >> 1);
  } else {
    number = unused_number();
  }
  *slot_of(number) = (uintptr_t)object;
  __atomic_store_n(&object->number, number, __ATOMIC_RELAXED);
  return number;
}

void hy_object_forget_number(hy_object *object) {
  if (object->number < HY_PREDEFINED_HANDLES) return;
  *slot_of(object->number) = (uintptr_t)first_free << 1 | 1;
  first_free = object->number;
  object->number = 0;
}

HY_NOINLINE static int number_under_lock(hy_object *object) {
  if (object->kind <= HY_KIND_FREED || object->kind > HY_KIND_FILE) return 0;
  int number = __atomic_load_n(&object->number, __ATOMIC_RELAXED);
  if (number != 0) return number;
  hy_enter_any_time(hy_thread.call);
  number = object->number != 0 ? object->number : give_number(object);
  hy_leave();
  return number;
}

int hy_handle_to_int(const void *handle) {
  if ((uintptr_t)handle < HY_PREDEFINED_HANDLES) return (int)(uintptr_t)handle;
  /* Fortran converts each request. Other kinds are rare, and some may be converted by any thread at any time.
   */
  hy_object *object = (hy_object *)handle;
  if (object->kind != HY_KIND_REQUEST || __atomic_load_n(&hy_lock_enabled, __ATOMIC_RELAXED))
    return number_under_lock(object);
  return object->number != 0 ? object->number : give_number(object);
}

void *hy_handle_from_int(int number) {
  if (number < HY_PREDEFINED_HANDLES) return (void *)(uintptr_t)hy_max(number, 0);
  /* Acquires the block from unused_number. */
  if (number >= __atomic_load_n(&first_unused, __ATOMIC_ACQUIRE)) return NULL;
  uintptr_t slot = *slot_of(number);
  return (slot & 1) != 0 ? NULL : (void *)slot;
}
