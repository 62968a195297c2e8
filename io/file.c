/* A file's size, durability and modes. */
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "coll/calls/internal.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/engine/lock.h"

int hy_file_call(const hy_file *file, hy_work *work, bool background, hy_completion *done) {
  work->series = file;
  return background && hy_work_start(work, done) == HY_PENDING ? HY_PENDING : work->run(work);
}

int hy_file_await_accesses(hy_file *file) {
  HY_WAIT_UNTIL(file->pending == 0);
  return file->split == NULL ? MPI_SUCCESS
                             : hy_fail(MPI_ERR_IO, "a split collective on the file has not been ended");
}

int hy_file_agree(hy_file *file, int err, const char *name, int64_t value) {
  int64_t highest[] = {err, value, ~value};
  int failed = hy_coll_allreduce(file->comm, highest, HY_LENGTH(highest), MPI_MAX);
  if (err != MPI_SUCCESS || failed != MPI_SUCCESS) return err != MPI_SUCCESS ? err : failed;
  if (highest[0] != MPI_SUCCESS)
    return hy_fail((int)highest[0], "the call on \"%s\" failed on another rank", file->disk.name);
  if (highest[1] == ~highest[2]) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_NOT_SAME, "%s is %" PRId64 " on one rank and %" PRId64 " on another", name,
                 ~highest[2], highest[1]);
}

int hy_file_check_not_sequential(const hy_file *file) {
  if ((file->amode & MPI_MODE_SEQUENTIAL) == 0) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "\"%s\" was opened with MPI_MODE_SEQUENTIAL",
                 file->disk.name);
}

static int resize(hy_file *file, int64_t size, bool allocate) {
  int err = hy_file_await_accesses(file);
  if (err == MPI_SUCCESS) err = hy_file_check_not_sequential(file);
  if (err == MPI_SUCCESS && size < 0)
    err = hy_fail(MPI_ERR_ARG, "size is %" PRId64 ", and must not be negative", size);
  if (err == MPI_SUCCESS && (file->amode & MPI_MODE_RDONLY) != 0)
    err = hy_fail(MPI_ERR_READ_ONLY, "\"%s\" was opened with MPI_MODE_RDONLY", file->disk.name);
  err = hy_file_agree(file, err, "size", size);
  if (err != MPI_SUCCESS || (allocate && size == 0)) return err;
  int code = 0;
  if (file->comm->rank == 0)
    code = allocate                              ? posix_fallocate(file->disk.fd, 0, size)
           : ftruncate(file->disk.fd, size) == 0 ? 0
                                                 : errno;
  err = hy_coll_bcast(file->comm, &code, sizeof code, 0);
  return code == 0 ? err : hy_disk_error(allocate ? "preallocate" : "resize", file->disk.name, code);
}

int hy_file_set_size(hy_file *file, int64_t size) { return resize(file, size, false); }

int hy_file_preallocate(hy_file *file, int64_t size) { return resize(file, size, true); }

int hy_file_get_size(hy_file *file, int64_t *size) {
  struct statx status;
  /* A network client must ask its server. */
  if (statx(file->disk.fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE, &status) != 0)
    return hy_disk_error("get the size of", file->disk.name, errno);
  *size = (int64_t)status.stx_size;
  return MPI_SUCCESS;
}

/* EINVAL comes from what has nothing to flush, such as /dev/null. */
static int flush(int fd, const char *name) {
  return fsync(fd) == 0 || errno == EINVAL ? MPI_SUCCESS : hy_disk_error("sync", name, errno);
}

/* A new file survives a crash only once its directory is on disk too. One that we may not read is left alone.
 */
static int flush_directory(const char *path) {
  char *copy = strdup(path);
  if (copy == NULL) return hy_fail_memory("a file name");
  const char *name = dirname(copy);
  int fd = open(name, O_RDONLY | O_DIRECTORY | O_CLOEXEC), err = fd < 0 ? MPI_SUCCESS : flush(fd, name);
  if (fd >= 0) close(fd);
  free(copy);
  return err;
}

typedef struct sync_task {
  hy_work task;
  const hy_file *file;
} sync_task;

static int run_sync(hy_work *task) {
  const hy_file *file = HY_CONTAINER(task, sync_task, task)->file;
  int err = flush(file->disk.fd, file->disk.name);
  return err == MPI_SUCCESS && file->entry_unsynced && file->path != NULL ? flush_directory(file->path) : err;
}

int hy_file_sync(hy_file *file) {
  int err = hy_file_await_accesses(file);
  if (err == MPI_SUCCESS && (file->amode & MPI_MODE_RDONLY) == 0) {
    sync_task sync = {{.run = run_sync}, file};
    hy_blocker blocker;
    err = hy_block(&blocker, hy_file_call(file, &sync.task, hy_thread.locking, hy_blocker_init(&blocker)));
    file->entry_unsynced &= err != MPI_SUCCESS;
  }
  /* Programs call it on some ranks only, so it waits for no other. Closing compares the counts. */
  file->checked_syncs += hy_settings.check != 0;
  return err;
}

int hy_file_get_amode(const hy_file *file, int *amode) {
  *amode = file->amode;
  return MPI_SUCCESS;
}

int hy_file_get_group(const hy_file *file, hy_group **out) { return hy_comm_group(file->comm, out); }

int hy_file_set_atomicity(hy_file *file, int flag) {
  int err = hy_file_agree(file, hy_file_await_accesses(file), "flag", flag != 0);
  if (err == MPI_SUCCESS) file->atomic = flag != 0;
  return err;
}

int hy_file_get_atomicity(const hy_file *file, int *flag) {
  *flag = file->atomic;
  return MPI_SUCCESS;
}
