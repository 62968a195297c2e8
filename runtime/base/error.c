#include "runtime/base/error.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/job/job.h"

enum { CLASSES = MPI_ERR_ABI + 1 };

static char causes[CLASSES][MPI_MAX_ERROR_STRING];
static pthread_mutex_t causes_lock = PTHREAD_MUTEX_INITIALIZER;

void hy_error_record(int error_class, const char *format, ...) {
  if (error_class <= MPI_SUCCESS || error_class >= CLASSES) return;
  va_list arguments;
  va_start(arguments, format);
  pthread_mutex_lock(&causes_lock);
  vsnprintf(causes[error_class], sizeof causes[0], format, arguments);
  pthread_mutex_unlock(&causes_lock);
  va_end(arguments);
}

void hy_error_cause(int error_class, char *text, size_t capacity) {
  pthread_mutex_lock(&causes_lock);
  snprintf(text, capacity, "%s", error_class > 0 && error_class < CLASSES ? causes[error_class] : "");
  pthread_mutex_unlock(&causes_lock);
}

void hy_fatal(const char *format, ...) {
  char message[2 * MPI_MAX_ERROR_STRING];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  hy_job_abort(MPI_ERR_INTERN, message);
}

void *hy_allocate_or_abort(size_t bytes) {
  void *memory = calloc(1, bytes > 0 ? bytes : 1);
  if (memory == NULL) hy_fatal("out of memory: %zu bytes are needed to go on communicating", bytes);
  return memory;
}
