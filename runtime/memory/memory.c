#include "runtime/memory/memory.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

enum { PAGE_BYTES = 64 * 1024 /* the largest in use, so that pinning never shares a page */ };

const hy_device_interface *hy_device;
int hy_device_remote_waits;
const char hy_ipc_closing[] = "freed memory at the same addresses is being unmapped";
void (*hy_note_fallback)(const char *cause, const char *remedy);
void (*hy_note_lost_overlap)(int percent);

/* Spare staging buffers, by whether they are pinned and by size class, linked through their first bytes. Each
 * class is an eighth of the size of the one before. */
enum { SIZE_CLASSES = 5, CLASS_SHIFT = 3 };
static char *spare_staging[2][SIZE_CLASSES];
static pthread_mutex_t staging_mutex = PTHREAD_MUTEX_INITIALIZER;

int hy_copy(const hy_span *to, const hy_span *from, int64_t bytes, hy_completion *done) {
  if (bytes == 0) return MPI_SUCCESS;
  if (hy_memory_on_device(to->memory) || hy_memory_on_device(from->memory)) {
    hy_lock_merge();
    return hy_device->copy(to, from, bytes, done);
  }
  hy_copy_on_host(to, from, bytes);
  return MPI_SUCCESS;
}

static int64_t class_bytes(int size_class) { return HY_STAGING_BYTES >> (size_class * CLASS_SHIFT); }

static int class_of(int64_t bytes) {
  int size_class = SIZE_CLASSES - 1;
  while (size_class > 0 && class_bytes(size_class) < bytes) size_class--;
  return size_class;
}

static void add_spare(char **list, char *address) {
  memcpy(address, list, sizeof *list);
  *list = address;
}

/* Cuts a new block into spare buffers of one class. */
static HY_COLD int grow_staging(hy_memory near, int size_class) {
  bool pinned = hy_memory_on_device(near);
  char *block = aligned_alloc(PAGE_BYTES, HY_STAGING_BYTES);
  if (block == NULL) return hy_fail_memory("a staging buffer");
  int err = pinned ? hy_device->pin(block, HY_STAGING_BYTES, near) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) {
    free(block);
    return err;
  }
  for (int64_t at = 0; at < HY_STAGING_BYTES; at += class_bytes(size_class))
    add_spare(&spare_staging[pinned][size_class], block + at);
  return MPI_SUCCESS;
}

int hy_staging_acquire(hy_memory near, int64_t bytes, hy_span *out) {
  HY_ASSERT(bytes <= HY_STAGING_BYTES);
  bool pinned = hy_memory_on_device(near);
  if (pinned) hy_lock_merge();
  char **list = &spare_staging[pinned][class_of(bytes)];
  pthread_mutex_lock(&staging_mutex);
  int err = *list != NULL ? MPI_SUCCESS : grow_staging(near, class_of(bytes));
  if (err == MPI_SUCCESS) {
    *out = (hy_span){.base = *list, .memory.kind = pinned ? HY_MEMORY_STAGING : HY_MEMORY_HOST};
    memcpy(list, out->base, sizeof *list);
  }
  pthread_mutex_unlock(&staging_mutex);
  return err;
}

void hy_staging_release(const hy_span *staging, int64_t bytes) {
  pthread_mutex_lock(&staging_mutex);
  add_spare(&spare_staging[staging->memory.kind == HY_MEMORY_STAGING][class_of(bytes)], staging->base);
  pthread_mutex_unlock(&staging_mutex);
}
