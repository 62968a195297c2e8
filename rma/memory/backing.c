#include "rma/memory/backing.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "gpu/query.h"
#include "rma/memory/heap.h"
#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"
#include "runtime/engine/peer.h"

static struct {
  pthread_mutex_t mutex;
  /* The parent reads it until the child has closed it or died. It is opened ahead of the fork, which may
   * come when no descriptor is free. */
  int pipe[2];
  bool needed; /* some ordinary backing has been shared */
  bool is_child;
} forks = {PTHREAD_MUTEX_INITIALIZER, {-1, -1}, false, false};

static bool open_pipe(void) {
  if (forks.pipe[0] >= 0) return true;
  hy_reserve_standard_streams();
  return pipe2(forks.pipe, O_CLOEXEC) == 0;
}

static void close_pipe_end(int end) {
  if (forks.pipe[end] >= 0) close(forks.pipe[end]);
  forks.pipe[end] = -1;
}

static bool may_share(void) {
  pthread_mutex_lock(&forks.mutex);
  bool may = hy_peers.local_count > 1 && !forks.is_child && open_pipe();
  forks.needed |= may;
  pthread_mutex_unlock(&forks.mutex);
  return may;
}

static int create_on_device(int64_t bytes, hy_backing *out) {
  if (hy_gpu_count() == 0)
    return hy_fail(MPI_ERR_NO_MEM, HY_KEY_MEMORY_KIND " asks for device memory, and this process has no GPU");
  out->device = hy_max(hy_gpu_current(), 0);
  return hy_device->allocate(out->device, bytes, &out->segment.address);
}

int hy_backing_create(hy_backing_kind kind, int64_t bytes, hy_backing *out) {
  *out = (hy_backing){.kind = kind, .segment.bytes = bytes};
  if (kind == HY_BACKING_DEVICE) return create_on_device(bytes, out);
  if (kind == HY_BACKING_SHARED) return hy_segment_create(bytes, false, &out->segment);
  if (may_share() && hy_segment_try_create(bytes, &out->segment)) return MPI_SUCCESS;
  out->segment.address = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (out->segment.address != MAP_FAILED) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_NO_MEM, "cannot get %" PRId64 " bytes of memory: %s", bytes, strerror(errno));
}

void hy_backing_destroy(const hy_backing *backing) {
  if (backing->kind == HY_BACKING_DEVICE)
    hy_device->deallocate(backing->device, backing->segment.address);
  else if (backing->segment.key != 0 && forks.is_child)
    hy_segment_unmap(&backing->segment); /* the pages are still the parent's */
  else if (backing->segment.key != 0)
    hy_segment_destroy(&backing->segment);
  else
    munmap(backing->segment.address, backing->segment.bytes);
}

void hy_backing_prepare_fork(void) {
  pthread_mutex_lock(&forks.mutex);
  if (forks.needed) open_pipe();
}

void hy_backing_await_child(void) {
  int fork_errno = errno;
  char none;
  close_pipe_end(1);
  if (forks.pipe[0] >= 0) TEMP_FAILURE_RETRY(read(forks.pipe[0], &none, 1));
  close_pipe_end(0);
  if (forks.needed) open_pipe();
  pthread_mutex_unlock(&forks.mutex);
  errno = fork_errno;
}

void hy_backing_leave_parent(hy_backing *backing, bool keep_data) {
  static const char message[] = "Halyard: a forked child cannot copy the memory of MPI_Alloc_mem\n";
  if (backing->kind != HY_BACKING_ORDINARY || backing->segment.key == 0) return;
  if (forks.pipe[1] >= 0 && hy_segment_make_private(&backing->segment, keep_data)) return;
  /* fork cannot fail any more, and the child must not go on with its parent's memory. */
  TEMP_FAILURE_RETRY(write(STDERR_FILENO, message, sizeof message - 1));
  _exit(1);
}

void hy_backing_release_parent(void) {
  close_pipe_end(0);
  close_pipe_end(1);
  forks.needed = false;
  forks.is_child = true;
  pthread_mutex_unlock(&forks.mutex);
}
