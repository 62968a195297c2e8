/* The integers that stand for handles. Requests are converted often, so each worker has a list of free
 * numbers for them. Some other kinds may be converted by any thread at any time, even while calls take no
 * locks, so all of those take a mutex. */
#include <pthread.h>

#include "runtime/base/error.h"
#include "runtime/engine/lock.h"
#include "runtime/p2p/request.h"

/* Block k holds the slots of the numbers from 2^k up to the next power. Blocks never move, so readers need no
 * lock. A slot holds an object's address, or twice the next free number plus one. */
HY_EXPORT uintptr_t halyard_fortran_handles[HY_PREDEFINED_HANDLES];
static uintptr_t *blocks[31] = {[__builtin_ctz(HY_PREDEFINED_HANDLES)] = halyard_fortran_handles};
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* guards the next two */
static int free_for_others, first_unused = HY_PREDEFINED_HANDLES;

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

static void push(int *first_free, int number) {
  *slot_of(number) = (uintptr_t)*first_free << 1 | 1;
  *first_free = number;
}

static inline int assign(hy_object *object, int *first_free) {
  int number = *first_free;
  *first_free = (int)(*slot_of(number) >> 1);
  *slot_of(number) = (uintptr_t)object;
  __atomic_store_n(&object->number, number, __ATOMIC_RELAXED);
  return number;
}

void hy_object_forget_number(hy_object *object) {
  if (object->number < HY_PREDEFINED_HANDLES) return;
  if (HY_LIKELY(object->kind == HY_KIND_REQUEST)) {
    push(&((hy_request *)object)->worker->free_request_number, object->number);
  } else {
    pthread_mutex_lock(&mutex);
    push(&free_for_others, object->number);
    pthread_mutex_unlock(&mutex);
  }
  object->number = 0;
}

/* Many at once, so that few cache lines of the table are shared between workers. */
HY_COLD static void add_numbers_for_requests(hy_worker *worker) {
  enum { BATCH = 64 };
  pthread_mutex_lock(&mutex);
  for (int i = 0; i < BATCH; i++) push(&worker->free_request_number, unused_number());
  pthread_mutex_unlock(&mutex);
}

static inline int number_of_request(hy_object *request) {
  hy_worker *worker = ((hy_request *)request)->worker;
  HY_ENTER_UNTIMED(hy_worker_bit(worker));
  if (HY_UNLIKELY(worker->free_request_number == 0)) add_numbers_for_requests(worker);
  int number = request->number != 0 ? request->number : assign(request, &worker->free_request_number);
  hy_leave();
  return number;
}

HY_NOINLINE static int number_under_mutex(hy_object *object) {
  if (object->kind <= HY_KIND_FREED || object->kind > HY_KIND_FILE) return 0;
  int number = __atomic_load_n(&object->number, __ATOMIC_RELAXED);
  if (number != 0) return number;
  pthread_mutex_lock(&mutex);
  if (object->number == 0 && free_for_others == 0) push(&free_for_others, unused_number());
  number = object->number != 0 ? object->number : assign(object, &free_for_others);
  pthread_mutex_unlock(&mutex);
  return number;
}

int hy_handle_to_int(const void *handle) {
  if ((uintptr_t)handle < HY_PREDEFINED_HANDLES) return (int)(uintptr_t)handle;
  hy_object *object = (hy_object *)handle;
  return object->kind == HY_KIND_REQUEST ? number_of_request(object) : number_under_mutex(object);
}

void *hy_handle_from_int(int number) {
  if (number < HY_PREDEFINED_HANDLES) return (void *)(uintptr_t)hy_max(number, 0);
  /* Acquires the block from unused_number. */
  if (number >= __atomic_load_n(&first_unused, __ATOMIC_ACQUIRE)) return NULL;
  uintptr_t slot = *slot_of(number);
  return (slot & 1) != 0 ? NULL : (void *)slot;
}
