/* Opening, closing and deleting files. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "coll/calls/internal.h"
#include "coll/comm/create.h"
#include "io/file.h"
#include "runtime/base/error.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/job/job.h"
#include "runtime/object/errors/errhandler.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/scope.h"

hy_link hy_open_files = HY_LIST_INIT(hy_open_files);

/* Other libraries take the file system's kind from such a prefix, and scripts carry it. */
static const char *without_prefix(const char *filename) {
  static const char *const prefixes[] = {"ufs:", "nfs:", "lustre:", "gpfs:"};
  for (size_t i = 0; i < HY_LENGTH(prefixes); i++)
    if (strncmp(filename, prefixes[i], strlen(prefixes[i])) == 0) return filename + strlen(prefixes[i]);
  return filename;
}

static int check_amode(int amode) {
  int direction = amode & (MPI_MODE_RDONLY | MPI_MODE_WRONLY | MPI_MODE_RDWR);
  int options = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE | MPI_MODE_UNIQUE_OPEN |
                MPI_MODE_SEQUENTIAL | MPI_MODE_APPEND;
  const char *fault = NULL;
  if (__builtin_popcount(direction) != 1)
    fault = "needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR";
  else if ((amode & ~(direction | options)) != 0)
    fault = "has a bit that is no file mode";
  else if (direction == MPI_MODE_RDONLY && (amode & (MPI_MODE_CREATE | MPI_MODE_EXCL)) != 0)
    fault = "joins MPI_MODE_RDONLY with MPI_MODE_CREATE or MPI_MODE_EXCL";
  else if (direction == MPI_MODE_RDWR && (amode & MPI_MODE_SEQUENTIAL) != 0)
    fault = "joins MPI_MODE_RDWR with MPI_MODE_SEQUENTIAL";
  return fault == NULL ? MPI_SUCCESS : hy_fail(MPI_ERR_AMODE, "amode is %d, and %s", amode, fault);
}

static void destroy(hy_object *object) {
  hy_file *file = (hy_file *)object;
  if (file->disk.fd >= 0) close(file->disk.fd);
  if (file->pointer.address != NULL)
    (file->comm->rank == 0 ? hy_segment_destroy : hy_segment_unmap)(&file->pointer);
  if (file->comm != NULL) hy_object_release(&file->comm->scope.object);
  hy_view_release(&file->view);
  hy_info_release(file->hints);
  hy_scope_deinit(&file->scope);
  free(file->disk.name);
  free(file->path);
  free(file);
}

static hy_file *create(const hy_comm *comm, const char *filename, int amode) {
  /* A rank that left now would leave the others waiting. */
  hy_file *file = hy_allocate_or_abort(sizeof *file);
  file->disk = (hy_disk){.fd = -1, .name = hy_allocate_or_abort(strlen(filename) + 1)};
  memcpy(file->disk.name, filename, strlen(filename) + 1);
  hy_scope_init(&file->scope, HY_KIND_FILE, destroy, hy_file_defaults.errhandler, comm->scope.session);
  hy_list_init(&file->collectives);
  hy_view_reset(&file->view);
  file->amode = amode;
  return file;
}

static int open_flags(int amode) {
  return (amode & MPI_MODE_RDONLY) != 0 ? O_RDONLY : (amode & MPI_MODE_WRONLY) != 0 ? O_WRONLY : O_RDWR;
}

/* What rank 0 tells the others. */
typedef struct open_result {
  int64_t code; /* an errno value */
  int64_t position;
  uint64_t pointer_key;
} open_result;

static open_result open_first(hy_file *file, const hy_info *info) {
  int flags = open_flags(file->amode);
  if ((file->amode & MPI_MODE_CREATE) != 0)
    flags |= O_CREAT | ((file->amode & MPI_MODE_EXCL) != 0 ? O_EXCL : 0);
  if (hy_segment_create(sizeof(int64_t), true, &file->pointer) != MPI_SUCCESS)
    return (open_result){.code = ENOMEM};
  open_result first = {hy_disk_open(&file->disk, flags, hy_hints_permissions(info)), 0, file->pointer.key};
  if (first.code != 0) return first;
  file->entry_unsynced = (flags & O_CREAT) != 0;
  file->path = realpath(file->disk.name, NULL);
  if ((file->amode & MPI_MODE_APPEND) != 0) first.position = hy_max(lseek(file->disk.fd, 0, SEEK_END), 0);
  *(int64_t *)file->pointer.address = first.position;
  return first;
}

/* Rank 0 goes first, so that only one rank creates the file. */
static int open_everywhere(hy_file *file, const hy_info *info) {
  hy_comm *comm = file->comm;
  open_result first = comm->rank == 0 ? open_first(file, info) : (open_result){0};
  int err = hy_coll_bcast(comm, &first, sizeof first, 0);
  if (err != MPI_SUCCESS) return err;
  if (first.code == 0 && comm->rank != 0) first.code = hy_disk_open(&file->disk, open_flags(file->amode), 0);
  if (first.code != 0) err = hy_disk_error("open", file->disk.name, (int)first.code);
  if (err == MPI_SUCCESS && comm->rank != 0 && hy_peer_is_local(comm->peers[0]))
    err = hy_segment_map(first.pointer_key, sizeof(int64_t), &file->pointer);
  if (err == MPI_SUCCESS) err = hy_hints_create(file, info);
  if (err == MPI_SUCCESS && comm->rank == 0 && file->nodes > 1) {
    err = hy_progress_thread_acquire();
    file->holds_progress_thread = err == MPI_SUCCESS;
  }
  file->position = first.position;
  return hy_coll_agree(comm, err);
}

static void unlist(hy_file *file) {
  if (file->holds_progress_thread) hy_progress_thread_release();
  hy_list_remove(&file->link);
  hy_object_release(&file->scope.object);
}

int hy_file_open(hy_comm *comm, const char *filename, int amode, const hy_info *info, hy_file **out) {
  hy_file *file = create(comm, without_prefix(filename), amode);
  hy_shared_start();
  hy_list_append(&hy_open_files, &file->link);
  /* Files and their requests belong to the main worker. */
  int err = hy_comm_assemble(comm->group, NULL, hy_context_move(hy_comm_next_context(comm), 0),
                             comm->scope.errhandler, &file->comm);
  if (err == MPI_SUCCESS) err = hy_file_agree(file, check_amode(amode), "amode", amode);
  if (err == MPI_SUCCESS) err = open_everywhere(file, info);
  if (err != MPI_SUCCESS) unlist(file);
  *out = err == MPI_SUCCESS ? file : NULL;
  return err;
}

static int remove_file(const char *path) {
  return unlink(path) == 0 ? MPI_SUCCESS : hy_disk_error("delete", path, errno);
}

int hy_file_close(hy_file **handle) {
  hy_file *file = *handle;
  if (file->disk.fd < 0) return hy_fail(MPI_ERR_FILE, "fh was already closed");
  int err = hy_file_agree(file, hy_file_await_accesses(file), "", file->checked_syncs);
  if (err == MPI_ERR_NOT_SAME) /* programs seldom look at a file's errors, which are returned by default */
    hy_job_abort(err, "the ranks of a file did not call MPI_File_sync equally often");
  if (err != MPI_SUCCESS) return err;
  /* Network file systems report a failed write-back here. */
  if (close(file->disk.fd) != 0) err = hy_disk_error("close", file->disk.name, errno);
  file->disk.fd = -1;
  err = hy_coll_agree(file->comm, err);
  if ((file->amode & MPI_MODE_DELETE_ON_CLOSE) != 0) {
    int removed =
        file->comm->rank == 0 ? remove_file(file->path != NULL ? file->path : file->disk.name) : MPI_SUCCESS;
    err = hy_coll_agree(file->comm, err != MPI_SUCCESS ? err : removed);
  }
  if (err != MPI_SUCCESS) hy_error_blame(&file->scope);
  unlist(file);
  *handle = NULL;
  return err;
}

int hy_file_delete(const char *filename) { return remove_file(without_prefix(filename)); }
