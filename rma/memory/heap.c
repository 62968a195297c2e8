/* Blocks are cut from slabs, each of which holds one size, because a process may have only some tens of
 * thousands of mappings. Empty slabs are kept up to a limit, so that allocating and freeing in turn makes no
 * system call and no page fault. Device blocks, and very long or widely aligned ones, have a slab each. */
#include "rma/memory/heap.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "rma/rma.h"
#include "runtime/base/ranges.h"
#include "runtime/engine/threads.h"
#include "runtime/object/check.h"

enum {
  /* Sizes are multiples of 64, and eight of them lie between one power of two and the next. */
  SMALLEST_SHIFT = 6,
  STEP_SHIFT = 3,
  /* glibc's malloc also reuses blocks of up to 32 MiB, and keeps up to 64 MiB that are free. */
  LARGEST_SHIFT = 25,
  IDLE_BYTES = 64 << 20,
  CLASSES = (LARGEST_SHIFT - SMALLEST_SHIFT - STEP_SHIFT + 1) << STEP_SHIFT,
  FIRST_SLAB_BYTES = 16 << 10,
  FULL_SLAB_BYTES = 8 << 20,
  HOST_ALIGNMENT = 4096,
  DEVICE_ALIGNMENT = 256,
  /* As in the cache that glibc's malloc keeps for each thread. */
  CACHE_BLOCKS = 7,
  LONGEST_CACHED_BYTES = 1024,
  /* In next_free. */
  IN_USE = -1,
  CACHED = -2,
};

typedef struct size_class {
  hy_link open;  /* slabs that have a free block */
  int64_t bytes; /* of all its slabs */
} size_class;

typedef struct slab {
  hy_range_node range; /* its blocks */
  hy_backing backing;
  size_class *class; /* NULL if it is freed with its one block */
  hy_link open_link, idle_link;
  int64_t block_bytes;
  int64_t reciprocal; /* 2^32 / block_bytes, rounded up, since dividing is slow; 0 if it has one block */
  int capacity, used, first_free;
  int next_free[]; /* for each block; kept apart from the blocks, which other ranks write to */
} slab;

static struct {
  pthread_mutex_t mutex; /* keeps a fork, which takes no other lock, away from changes to the set of slabs */
  size_class classes[HY_BACKING_DEVICE][CLASSES];
  hy_ranges slabs;
  hy_link idle; /* the empty slabs, oldest first */
  int64_t idle_bytes;
} heap = {PTHREAD_MUTEX_INITIALIZER, .idle = HY_LIST_INIT(heap.idle)};

/* A thread keeps a few free blocks of one slab, which it takes and frees without a lock. They count as used,
 * and so does the cache itself, which keeps the slab alive. */
static HY_THREAD_LOCAL struct {
  slab *slab; /* or NULL */
  int count, blocks[CACHE_BLOCKS];
} cache;

int hy_heap_read_options(const hy_info *info, hy_heap_options *out) {
  const char *kind = hy_info_find(info, HY_KEY_MEMORY_KIND);
  bool on_device = kind != NULL && strcmp(kind, "cuda:device") == 0;
  if (kind != NULL && !on_device && strcmp(kind, "system") != 0)
    return hy_fail(MPI_ERR_INFO_VALUE, HY_KEY_MEMORY_KIND " is '%s', and must be system or cuda:device",
                   kind);
  const char *key = "mpi_minimum_memory_alignment";
  const char *text = hy_info_find(info, key);
  int64_t alignment = text == NULL ? 1 : hy_info_number(info, key, 0);
  if (alignment <= 0 || (alignment & (alignment - 1)) != 0)
    return hy_fail(MPI_ERR_INFO_VALUE, "%s is '%s', and must be a power of two", key, text);
  *out = (hy_heap_options){alignment, on_device ? HY_BACKING_DEVICE : HY_BACKING_ORDINARY};
  return MPI_SUCCESS;
}

static int create_slab(int64_t block_bytes, int capacity, hy_heap_options options, slab **out) {
  slab *s = calloc(1, sizeof *s + capacity * sizeof(int));
  if (s == NULL) return hy_fail_memory("the record of an allocation");
  int64_t given = options.kind == HY_BACKING_DEVICE ? DEVICE_ALIGNMENT : HOST_ALIGNMENT;
  int64_t bytes = block_bytes * capacity;
  int err = hy_backing_create(options.kind, bytes + hy_max(0, options.alignment - given), &s->backing);
  if (err != MPI_SUCCESS) {
    free(s);
    return err;
  }
  int64_t start = hy_round_up((intptr_t)s->backing.segment.address, options.alignment);
  pthread_mutex_lock(&heap.mutex);
  hy_ranges_insert(&heap.slabs, &s->range, start, start + bytes);
  pthread_mutex_unlock(&heap.mutex);
  s->block_bytes = block_bytes;
  s->reciprocal = capacity > 1 ? UINT32_MAX / block_bytes + 1 : 0;
  s->capacity = capacity;
  for (int i = 0; i < capacity; i++) s->next_free[i] = i + 1;
  *out = s;
  return MPI_SUCCESS;
}

HY_NOINLINE static void destroy_slab(slab *s) {
  pthread_mutex_lock(&heap.mutex);
  hy_ranges_remove(&heap.slabs, &s->range);
  pthread_mutex_unlock(&heap.mutex);
  hy_backing_destroy(&s->backing);
  free(s);
}

static bool is_full(const slab *s) { return s->first_free == s->capacity; }

static void begin_idling(slab *s) {
  hy_list_append(&heap.idle, &s->idle_link);
  heap.idle_bytes += hy_range_bytes(&s->range);
}

static void end_idling(slab *s) {
  hy_list_remove(&s->idle_link);
  heap.idle_bytes -= hy_range_bytes(&s->range);
}

HY_COLD static void trim(int64_t kept_bytes) {
  HY_LIST_EACH (link, &heap.idle) {
    if (heap.idle_bytes <= kept_bytes) return;
    slab *s = HY_CONTAINER(link, slab, idle_link);
    end_idling(s);
    hy_list_remove(&s->open_link);
    s->class->bytes -= hy_range_bytes(&s->range);
    destroy_slab(s);
  }
}

static slab *first_open(const size_class *class) {
  return class->bytes == 0 || hy_list_empty(&class->open) ? NULL
                                                          : HY_CONTAINER(class->open.next, slab, open_link);
}

/* Each new slab doubles what the class holds, up to a limit. */
HY_COLD static int grow(size_class *class, int64_t block_bytes, hy_heap_options options, slab **out) {
  /* For a long block, an idle one of up to twice the size costs less than faulting in new pages. */
  const size_class *end = heap.classes[options.kind] + CLASSES;
  for (const size_class *c = class + 1; c < end && c <= class + (1 << STEP_SHIFT); c++) {
    *out = first_open(c);
    if (*out != NULL && (*out)->capacity == 1) return MPI_SUCCESS;
  }
  int capacity = hy_max(1, hy_min(hy_max(class->bytes, FIRST_SLAB_BYTES), FULL_SLAB_BYTES) / block_bytes);
  int err = create_slab(block_bytes, capacity, options, out);
  if (err != MPI_SUCCESS) return err;
  slab *s = *out;
  s->class = class;
  if (class->bytes == 0) hy_list_init(&class->open);
  class->bytes += hy_range_bytes(&s->range);
  hy_list_append(&class->open, &s->open_link);
  begin_idling(s);
  return MPI_SUCCESS;
}

static void *address_of(const slab *s, int block) {
  return (void *)(s->range.start + block * s->block_bytes);
}

static void *take_block(slab *s) {
  int block = s->first_free;
  s->first_free = s->next_free[block];
  s->next_free[block] = IN_USE;
  s->used++;
  return address_of(s, block);
}

static int allocate_in_class(int64_t bytes, hy_heap_options options, void **out) {
  int64_t last = hy_max(bytes - 1, 0) | (options.alignment - 1);
  int shift = 63 - __builtin_clzll(last | 1 << (SMALLEST_SHIFT + STEP_SHIFT)) - STEP_SHIFT;
  size_class *class = &heap.classes[options.kind][((shift - SMALLEST_SHIFT) << STEP_SHIFT) + (last >> shift)];
  slab *s = first_open(class);
  int err = HY_LIKELY(s != NULL) ? MPI_SUCCESS : grow(class, ((last >> shift) + 1) << shift, options, &s);
  if (err == MPI_SUCCESS) {
    if (s->used == 0) end_idling(s);
    *out = take_block(s);
    if (is_full(s)) hy_list_remove(&s->open_link);
  }
  return err;
}

HY_NOINLINE static int allocate_alone(int64_t bytes, hy_heap_options options, void **out) {
  if (hy_max(bytes, options.alignment) > INT64_MAX / 4)
    return hy_fail(MPI_ERR_NO_MEM, "%" PRId64 " bytes, aligned to %" PRId64 ", exceed the address space",
                   bytes, options.alignment);
  slab *s = NULL;
  int err = create_slab(hy_max(bytes, 1), 1, options, &s);
  if (err != MPI_SUCCESS) return err;
  *out = take_block(s);
  return MPI_SUCCESS;
}

int hy_heap_allocate(int64_t bytes, hy_heap_options options, void **out) {
  if (options.kind == HY_BACKING_DEVICE) return allocate_alone(bytes, options, out);
  bool has_class = bytes <= 1 << LARGEST_SHIFT && options.alignment <= HOST_ALIGNMENT;
  if (HY_LIKELY((has_class ? allocate_in_class : allocate_alone)(bytes, options, out) == MPI_SUCCESS))
    return MPI_SUCCESS;
  /* Close to a limit, the block alone may still fit. */
  trim(0);
  return allocate_alone(bytes, options, out);
}

static bool holds(const slab *s, const void *address) {
  return s != NULL && (intptr_t)address >= s->range.start && (intptr_t)address < s->range.end;
}

/* Returns the block in use that starts at this address of the slab, or -1. */
static int block_at(const slab *s, const void *address) {
  int block = (int)(((intptr_t)address - s->range.start) * s->reciprocal >> 32);
  return address_of(s, block) == address && s->next_free[block] == IN_USE ? block : -1;
}

static void drop_use(slab *s) {
  if (--s->used == 0) begin_idling(s);
  if (HY_UNLIKELY(heap.idle_bytes > IDLE_BYTES)) trim(IDLE_BYTES);
}

static void release_block(slab *s, int block) {
  if (is_full(s)) hy_list_append(&s->class->open, &s->open_link);
  s->next_free[block] = s->first_free;
  s->first_free = block;
  drop_use(s);
}

static void empty_cache(void) {
  if (cache.slab == NULL) return;
  while (cache.count > 0) release_block(cache.slab, cache.blocks[--cache.count]);
  drop_use(cache.slab);
  cache.slab = NULL;
}

static void end_thread(__attribute__((unused)) void *unused) {
  hy_enter_any_time(NULL, HY_LOCK_PROCESS);
  empty_cache();
  hy_leave();
}

/* A thread that ends may empty its cache only under MPI_THREAD_MULTIPLE, so at other levels just one has a
 * cache. */
HY_COLD static bool may_start_cache(void) {
  static pthread_key_t key;
  static bool has_key;
  static int64_t askers;
  if (!hy_threads_lock_for_good()) return askers++ == 0;
  has_key = has_key || pthread_key_create(&key, end_thread) == 0;
  return has_key && pthread_setspecific(key, &cache) == 0;
}

/* Makes it the cache's slab, if it suits. It has a block in use. */
static void adopt(slab *s) {
  if (s == cache.slab || s->block_bytes > LONGEST_CACHED_BYTES || s->backing.kind != HY_BACKING_ORDINARY ||
      (cache.slab == NULL && !may_start_cache()))
    return;
  empty_cache();
  cache.slab = s;
  s->used++;
}

HY_NOINLINE HY_FLATTEN static int free_in_heap(void *base) {
  hy_lock_process();
  slab *s = hy_ranges_find(&heap.slabs, (intptr_t)base);
  int block = s != NULL ? block_at(s, base) : -1;
  if (block < 0)
    return hy_fail(MPI_ERR_BASE, "base %p did not come from MPI_Alloc_mem, or has been freed", base);
  if (s->class == NULL) {
    destroy_slab(s);
    return MPI_SUCCESS;
  }
  adopt(s);
  release_block(s, block);
  return MPI_SUCCESS;
}

int hy_free_mem(void *base) {
  if (base == NULL) return MPI_SUCCESS;
  int block = holds(cache.slab, base) && cache.count < CACHE_BLOCKS ? block_at(cache.slab, base) : -1;
  if (block < 0) return free_in_heap(base);
  cache.slab->next_free[block] = CACHED;
  cache.blocks[cache.count++] = block;
  return MPI_SUCCESS;
}

HY_NOINLINE HY_FLATTEN static int allocate_in_heap(int64_t size, const hy_info *info, void **out) {
  hy_lock_process();
  hy_heap_options options = {1, HY_BACKING_ORDINARY};
  int err = hy_check_not_negative("size", size, MPI_ERR_SIZE);
  if (err == MPI_SUCCESS && info != NULL) err = hy_heap_read_options(info, &options);
  return err == MPI_SUCCESS ? hy_heap_allocate(size, options, out) : err;
}

int hy_alloc_mem(int64_t size, const hy_info *info, void *baseptr) {
  slab *s = cache.slab;
  if (cache.count == 0 || info != NULL || size > s->block_bytes ||
      size < s->block_bytes - (1 << SMALLEST_SHIFT))
    return allocate_in_heap(size, info, baseptr);
  int block = cache.blocks[--cache.count];
  s->next_free[block] = IN_USE;
  *(void **)baseptr = address_of(s, block);
  return MPI_SUCCESS;
}

hy_shared_place hy_heap_place(const void *address, int64_t bytes) {
  hy_shared_place place = {0, 0, 0};
  const slab *s = hy_ranges_find(&heap.slabs, (intptr_t)address);
  if (s != NULL && bytes <= s->range.end - (intptr_t)address) {
    const hy_segment *segment = &s->backing.segment;
    place = (hy_shared_place){segment->key, segment->bytes, (intptr_t)address - (intptr_t)segment->address};
  }
  return place;
}

static void before_fork(void) {
  pthread_mutex_lock(&heap.mutex);
  hy_backing_prepare_fork();
}

static void in_parent(void) {
  hy_backing_await_child();
  pthread_mutex_unlock(&heap.mutex);
}

static void leave_parent(hy_range_node *node) {
  slab *s = (slab *)node;
  hy_backing_leave_parent(&s->backing, s->used > 0);
}

static void in_child(void) {
  hy_ranges_visit(&heap.slabs, leave_parent);
  hy_backing_release_parent();
  pthread_mutex_unlock(&heap.mutex);
}

/* As the library loads, so that the child has its own memory before the program's handlers run. */
__attribute__((constructor)) static void watch_forks(void) {
  pthread_atfork(before_fork, in_parent, in_child);
}
