#include "coll/stream/object.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "coll/comm/create.h"
#include "coll/stream/program.h"
#include "coll/stream/stream.h"
#include "runtime/base/error.h"
#include "runtime/engine/endpoint.h"
#include "runtime/engine/peer.h"
#include "runtime/engine/progress_thread.h"
#include "runtime/object/kinds/info.h"
#include "runtime/p2p/transfer.h"

typedef struct attachment {
  hy_extension extension;
  hy_stream *stream;
} attachment;

int hy_info_set_hex(hy_info *info, const char *key, const void *value, int bytes) {
  char text[MPI_MAX_INFO_VAL + 1] = "";
  if (bytes > MPI_MAX_INFO_VAL / 2)
    return hy_fail(MPI_ERR_INFO_VALUE, "value_size is %d, and at most %d bytes fit", bytes,
                   MPI_MAX_INFO_VAL / 2);
  if (bytes > 0 && value == NULL) return hy_fail(MPI_ERR_ARG, "value is NULL");
  for (int i = 0; i < bytes; i++) snprintf(text + 2 * i, 3, "%02x", ((const uint8_t *)value)[i]);
  return hy_info_set(info, key, text);
}

static int read_handle(const char *text, void **out) {
  size_t digits = 2 * sizeof *out;
  if (text == NULL || strlen(text) != digits || strspn(text, "0123456789abcdefABCDEF") != digits)
    return hy_fail(MPI_ERR_INFO_VALUE,
                   "the info's \"value\" must hold a cudaStream_t, set with MPIX_Info_set_hex");
  for (size_t i = 0; i < sizeof *out; i++)
    ((uint8_t *)out)[i] = strtoul((char[]){text[2 * i], text[2 * i + 1], '\0'}, NULL, 16);
  return MPI_SUCCESS;
}

static void destroy_stream(hy_object *object) {
  hy_stream *stream = (hy_stream *)object;
  hy_areas_release(&stream->spare_areas);
  if (stream->cuda != NULL) hy_device->user_stream_release(stream->cuda);
  hy_progress_thread_count_exemptions(-1);
  free(stream);
}

int hy_stream_create(const hy_info *info, MPIX_Stream *out) {
  const char *type = hy_info_find(info, "type");
  hy_user_stream *cuda = NULL;
  if (type != NULL) {
    if (strcmp(type, "cudaStream_t") != 0)
      return hy_fail(MPI_ERR_INFO_VALUE,
                     "the info's \"type\" is \"%s\", and only \"cudaStream_t\" is supported", type);
    void *handle = NULL;
    int err = read_handle(hy_info_find(info, "value"), &handle);
    if (err == MPI_SUCCESS && hy_device == NULL)
      err = hy_fail(MPI_ERR_UNSUPPORTED_OPERATION, "this process has no GPU");
    if (err == MPI_SUCCESS) err = hy_device->user_stream_create(handle, &cuda);
    if (err != MPI_SUCCESS) return err;
  }
  hy_stream *stream = hy_allocate_or_abort(sizeof *stream);
  hy_object_init(&stream->object, HY_KIND_STREAM, destroy_stream);
  stream->cuda = cuda;
  hy_list_init(&stream->spare_areas);
  hy_progress_thread_count_exemptions(1);
  *out = (MPIX_Stream)stream;
  return MPI_SUCCESS;
}

static int from_handle(MPIX_Stream handle, hy_stream **out) {
  *out = hy_object_from_handle(handle, HY_KIND_STREAM);
  return *out != NULL ? MPI_SUCCESS : hy_fail(MPI_ERR_ARG, "stream is not an MPIX_Stream");
}

int hy_stream_free(MPIX_Stream *handle) {
  hy_stream *stream = NULL;
  int err = from_handle(*handle, &stream);
  if (err != MPI_SUCCESS) return err;
  err = hy_stream_take_error(stream);
  hy_programs_sweep();
  hy_object_release(&stream->object);
  *handle = MPIX_STREAM_NULL;
  return err;
}

static void detach(hy_extension *extension) {
  hy_object_release(&((attachment *)extension)->stream->object);
  free(extension);
}

int hy_stream_comm_create(hy_comm *comm, MPIX_Stream handle, hy_comm **out) {
  hy_stream *stream = NULL;
  int err = handle == MPIX_STREAM_NULL ? MPI_SUCCESS : from_handle(handle, &stream);
  if (err == MPI_SUCCESS) err = hy_comm_dup(comm, out);
  if (err != MPI_SUCCESS || stream == NULL) return err;
  if (stream->cuda != NULL) hy_transfers_start_device(*out, hy_device->stream_work->device_of(stream->cuda));
  attachment *attached = hy_allocate_or_abort(sizeof *attached);
  *attached = (attachment){{detach}, stream};
  hy_object_acquire(&stream->object);
  (*out)->extensions[HY_COMM_STREAM] = &attached->extension;
  return MPI_SUCCESS;
}

static hy_stream *attached_to(const hy_scope *scope) {
  if (scope == NULL || scope->object.kind != HY_KIND_COMM) return NULL;
  const attachment *attached = (attachment *)((const hy_comm *)scope)->extensions[HY_COMM_STREAM];
  return attached != NULL ? attached->stream : NULL;
}

int hy_comm_get_stream(const hy_comm *comm, int index, MPIX_Stream *out) {
  if (index != 0) return hy_fail(MPI_ERR_ARG, "idx is %d, and a communicator has one stream", index);
  *out = (MPIX_Stream)attached_to(&comm->scope);
  return MPI_SUCCESS;
}

hy_stream *hy_stream_find(const hy_scope *scope) {
  hy_stream *stream = attached_to(scope);
  return stream != NULL && stream->cuda != NULL ? stream : NULL;
}

int hy_stream_of(const hy_scope *scope, hy_stream **out) {
  *out = hy_stream_find(scope);
  if (*out != NULL) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_COMM, "the communicator has no CUDA stream: make one with MPIX_Stream_comm_create");
}
