#include "compat/layer/layer.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "compat/layer/fortran.h"

hy_core_symbols hy_core;
hy_meaning hy_meanings[1 << HY_MEANING_BITS];
uintptr_t hy_pointer_offsets[HY_PREDEFINED_HANDLES];
unsigned hy_integer_offsets[HY_PREDEFINED_HANDLES];

static void find_core(void) {
  static const char *const names[] = {HY_CORE_NAMES};
  void *core = dlopen("libmpi_abi.so.1", RTLD_LAZY | RTLD_LOCAL), *symbols[HY_LENGTH(names)];
  for (size_t i = 0; i < HY_LENGTH(names); i++) {
    symbols[i] = core != NULL ? dlsym(core, names[i]) : NULL;
    if (symbols[i] != NULL) continue;
    fprintf(stderr, "halyard: cannot load %s\n", dlerror());
    _Exit(EXIT_FAILURE);
  }
  memcpy(&hy_core, symbols, sizeof hy_core);
}

void hy_meaning_add(uint64_t key, uintptr_t value) { *hy_meaning_of(key) = (hy_meaning){key, value}; }

/* Where two foreign handles mean the same, calls return the first. */
static void add_handle(const hy_predefined_handle *handle) {
  enum { NO_HANDLE = HY_PREDEFINED_HANDLES - 1 };
  uintptr_t native = handle->native != NULL ? (uintptr_t)handle->native : NO_HANDLE;
  if (handle->has_pointer) {
    hy_meaning_add((uintptr_t)handle->pointer, native);
    if (hy_pointer_offsets[native] == 0) hy_pointer_offsets[native] = (uintptr_t)handle->pointer - native;
  }
  if (handle->integer != HY_UNWRITTEN) {
    hy_meaning_add(hy_integer_key(handle->kind, handle->integer), native);
    if (hy_integer_offsets[native] == 0) hy_integer_offsets[native] = (unsigned)handle->integer - native;
  }
}

__attribute__((constructor)) static void start(void) {
  find_core();
  for (const hy_predefined_handle *handle = hy_predefined_handles; handle->kind != 0; handle++)
    add_handle(handle);
  hy_sentinels_start();
}

/* Stream i has the number i + 1. An address comes back when its stream is freed, and with it the number. */
static struct {
  pthread_mutex_t mutex;
  intptr_t *addresses, count;
} streams = {.mutex = PTHREAD_MUTEX_INITIALIZER};

#ifndef HY_FOREIGN_MPIX_STREAM_NULL
#define HY_FOREIGN_MPIX_STREAM_NULL 0
#endif

intptr_t hy_stream_in(intptr_t number) {
  pthread_mutex_lock(&streams.mutex);
  intptr_t stream = number > 0 && number <= streams.count ? streams.addresses[number - 1] : 0;
  pthread_mutex_unlock(&streams.mutex);
  return stream;
}

intptr_t hy_stream_out(intptr_t stream) {
  if (stream == 0) return HY_FOREIGN_MPIX_STREAM_NULL;
  pthread_mutex_lock(&streams.mutex);
  intptr_t i = 0;
  while (i < streams.count && streams.addresses[i] != stream) i++;
  if (i == streams.count) {
    intptr_t *grown = hy_fortran_allocate(++streams.count * sizeof *grown);
    if (i > 0) memcpy(grown, streams.addresses, i * sizeof *grown);
    free(streams.addresses);
    streams.addresses = grown;
    grown[i] = stream;
  }
  pthread_mutex_unlock(&streams.mutex);
  return i + 1;
}

/* The codes that a program adds follow MPI_ERR_LASTCODE on both sides. A foreign number between the two last
 * codes is no code, and travels negated. */
intptr_t hy_error_in(intptr_t code) {
  if (code >= HY_FOREIGN_MPI_ERR_LASTCODE) return code - HY_FOREIGN_MPI_ERR_LASTCODE + MPI_ERR_LASTCODE;
  return code >= MPI_ERR_LASTCODE ? -code : hy_listed_error_in(code);
}

intptr_t hy_failure_out(intptr_t code) {
  if (code >= MPI_ERR_LASTCODE) return code - MPI_ERR_LASTCODE + HY_FOREIGN_MPI_ERR_LASTCODE;
  return -code >= MPI_ERR_LASTCODE && -code < HY_FOREIGN_MPI_ERR_LASTCODE ? -code : hy_listed_error_out(code);
}

MPI_Status *hy_status_in(const hy_foreign_status *status, MPI_Status *native) {
  native->MPI_SOURCE = (int)hy_rank_in(status->MPI_SOURCE);
  native->MPI_TAG = (int)hy_tag_in(status->MPI_TAG);
  native->MPI_ERROR = (int)hy_error_in(status->MPI_ERROR);
  native->MPI_internal[HY_STATUS_CANCELLED] = hy_foreign_cancelled(status);
  hy_status_set_bytes(native, hy_foreign_bytes(status));
  return native;
}

int hy_status_copy(const void *from, void *to) {
  if (hy_status_given(from) == NULL || hy_status_given(to) == NULL)
    return (int)hy_error_out(PMPI_Status_c2f(NULL, NULL));
  memmove(to, from, sizeof(hy_foreign_status));
  return MPI_SUCCESS;
}

void hy_string_out(const char *native, char *string, int capacity, int *length) {
  size_t used = strnlen(native, capacity - 1);
  memcpy(string, native, used);
  string[used] = '\0';
  if (length != NULL) *length = (int)used;
}
