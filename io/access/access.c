/* Starts a read or a write: checks it, finds its place in the file, and makes its request. */
#include "io/access/access.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/datatype/signature.h"
#include "runtime/engine/lock.h"

/* Below this, the system calls take less time than a switch of threads. */
enum { BACKGROUND_BYTES = 64 * 1024 };

static void resume(hy_completion *self, int err) {
  hy_sequence *sequence = HY_CONTAINER(self, hy_sequence, resume);
  for (; err != HY_PENDING; err = sequence->step(sequence)) {
    hy_io_note(sequence->access, err);
    if (!sequence->ended) continue;
    hy_join_release(sequence->join);
    return;
  }
}

void hy_sequence_start(hy_sequence *sequence, int (*step)(hy_sequence *), hy_io *access, hy_join *join) {
  *sequence = (hy_sequence){{resume}, step, access, 0, false, join};
  join->count++;
  resume(&sequence->resume, MPI_SUCCESS);
}

void hy_join_release(hy_join *join) {
  if (--join->count == 0) join->done(join);
}

/* What was read is converted here, in the user's call, where callbacks and waits are allowed. */
static int query(hy_request *request, bool last) {
  (void)last;
  hy_io *access = (hy_io *)request;
  if (access->converted == NULL) return hy_error_recall(access->err, &access->cause);
  int64_t elements = hy_signature_measure(access->form, access->moved, HY_IN_BYTES, HY_IN_ELEMENTS);
  int64_t bytes = hy_signature_measure(access->data.type, elements, HY_IN_ELEMENTS, HY_IN_BYTES);
  if (!hy_io_writes(access) && access->err == MPI_SUCCESS && bytes > 0)
    hy_io_note(access, hy_datarep_convert(access->datarep, &access->data, bytes, access->form,
                                          access->converted, false));
  request->status.bytes = bytes;
  free(access->converted);
  access->converted = NULL;
  return hy_error_recall(access->err, &access->cause);
}

/* An access always goes on to its end. */
static int cancel(hy_request *request) {
  (void)request;
  return MPI_SUCCESS;
}

static const hy_request_kind kind = {.name = "file", .cancel = cancel, .query = query};

static void destroy(hy_object *object) {
  hy_io *access = (hy_io *)object;
  if (access->form != NULL) hy_object_release(&access->form->object);
  hy_object_release(&access->data.type->object);
  free(access->converted);
  hy_request_deinit(&access->request);
  free(access);
}

void hy_io_complete(hy_io *access) {
  access->file->pending--;
  access->request.status.bytes = hy_io_writes(access) && access->err != MPI_SUCCESS ? 0 : access->moved;
  hy_request_complete(&access->request, hy_error_recall(access->err, &access->cause));
}

static int check_mode(const hy_file *file, int how) {
  if ((how & HY_IO_WRITE) != 0 && (file->amode & MPI_MODE_RDONLY) != 0)
    return hy_fail(MPI_ERR_READ_ONLY, "\"%s\" was opened with MPI_MODE_RDONLY", file->disk.name);
  if ((how & HY_IO_WRITE) == 0 && (file->amode & MPI_MODE_WRONLY) != 0)
    return hy_fail(MPI_ERR_ACCESS, "\"%s\" was opened with MPI_MODE_WRONLY", file->disk.name);
  return (how & HY_IO_SHARED) != 0 ? MPI_SUCCESS : hy_file_check_not_sequential(file);
}

/* Makes the host copy, and gives the data's size in the file. */
static int stage(hy_io *access, int64_t *bytes) {
  const hy_buffer *data = &access->data;
  int err = hy_datarep_form(access->datarep, data->type, &access->form);
  if (err != MPI_SUCCESS) return err;
  access->converted = __builtin_mul_overflow(data->count, access->form->size, bytes) ? NULL : malloc(*bytes);
  if (access->converted == NULL) return hy_fail_memory("the file's form of the data");
  access->memory = hy_buffer_of_bytes(access->converted, *bytes);
  if (!hy_io_writes(access)) return MPI_SUCCESS;
  return hy_datarep_convert(access->datarep, data, data->bytes, access->form, access->converted, true);
}

static int prepare(hy_io *access, int64_t *etypes) {
  const hy_file *file = access->file;
  int64_t bytes = access->data.bytes, etype_bytes = file->view.etype_bytes;
  int err = check_mode(file, access->how);
  if (err != MPI_SUCCESS || bytes == 0) return err;
  if (hy_datarep_converts(access->datarep) || (file->atomic && hy_memory_on_device(access->data.memory)))
    err = stage(access, &bytes);
  if (err != MPI_SUCCESS) return err;
  if (etype_bytes == 0 || bytes % etype_bytes != 0)
    return hy_fail(MPI_ERR_TYPE,
                   "the data has %" PRId64 " bytes in the file, which is no multiple of the etype's %" PRId64,
                   bytes, etype_bytes);
  *etypes = bytes / etype_bytes;
  return MPI_SUCCESS;
}

/* Finds the region, and advances the pointer that the access uses. */
static void place(hy_io *access, int64_t offset) {
  hy_file *file = access->file;
  int64_t etypes = 0;
  bool individual = (access->how & (HY_IO_AT | HY_IO_SHARED)) == 0;
  hy_io_note(access, prepare(access, &etypes));
  if (individual) {
    offset = file->position;
  } else if ((access->how & HY_IO_ORDERED) == HY_IO_ORDERED) {
    HY_WAIT_UNTIL(hy_list_empty(&file->collectives));
    hy_io_note(access, hy_shared_add_ordered(file, etypes, &offset));
  } else if ((access->how & HY_IO_SHARED) != 0 && etypes > 0) {
    offset = hy_shared_add(file, etypes);
  }
  if (access->err == MPI_SUCCESS)
    hy_io_note(access, hy_view_region(&file->view, offset, etypes * file->view.etype_bytes, &access->region));
  if (access->err == MPI_SUCCESS && individual) file->position += etypes;
}

static void ordered(hy_completion *self, int err) {
  hy_io *access = HY_CONTAINER(self, hy_io, step);
  hy_io_note(access, err);
  hy_io_start_independent(access);
}

/* A rank whose arguments are bad still takes part in a collective access, so that no other waits for it. */
static hy_io *start(int how, hy_file *file, int64_t offset, const hy_buffer *data, bool blocking) {
  hy_io *access = hy_allocate_or_abort(sizeof *access);
  hy_request_init(&access->request, &kind, &file->scope, destroy);
  hy_request_activate(&access->request);
  hy_object_acquire(&data->type->object);
  access->file = file;
  access->how = how;
  access->data = access->memory = *data;
  access->datarep = file->view.datarep;
  place(access, offset);
  /* Range locks do not keep one process's threads apart, so the process lock does. */
  bool needs_process_lock = file->atomic || file->disk.locking;
  access->background =
      (!blocking || hy_thread.locking) && access->region.bytes >= BACKGROUND_BYTES && !needs_process_lock;
  file->pending++;
  if ((how & HY_IO_ALL) != 0) {
    hy_io_start_collective(access);
    return access;
  }
  access->step.run = ordered;
  hy_completion_follow(&access->step, hy_memory_order(access->memory.memory, &access->step));
  return access;
}

int hy_file_run(int how, hy_file *file, int64_t offset, const hy_buffer *data, MPI_Status *status) {
  return hy_request_finish(&start(how, file, offset, data, true)->request, status);
}

int hy_file_start(int how, hy_file *file, int64_t offset, const hy_buffer *data, hy_request **out) {
  hy_io *access = start(how, file, offset, data, false);
  bool refused = access->request.done && access->err != MPI_SUCCESS;
  *out = refused ? NULL : &access->request;
  return refused ? hy_request_finish(&access->request, MPI_STATUS_IGNORE) : MPI_SUCCESS;
}

int hy_file_begin(int how, hy_file *file, int64_t offset, const hy_buffer *data) {
  if (file->split != NULL)
    return hy_fail(MPI_ERR_IO, "another split collective on the file has not been ended");
  file->split = start(how, file, offset, data, false);
  return MPI_SUCCESS;
}

int hy_file_end(int how, hy_file *file, MPI_Status *status) {
  hy_io *access = file->split;
  if (access == NULL || access->how != how)
    return hy_fail(MPI_ERR_IO, "no matching split collective has begun on the file");
  file->split = NULL;
  return hy_request_finish(&access->request, status);
}
