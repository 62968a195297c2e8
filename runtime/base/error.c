#include "runtime/base/error.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/job/job.h"

enum { CLASSES_PER_THREAD = 4, KEPT_CAUSES = 256 };

/* A thread's latest cause of each class that it met recently. They are not thread-local themselves, because
 * dlopen has about a kilobyte for all of this library's thread-local storage. */
typedef struct recent {
  int classes[CLASSES_PER_THREAD], oldest;
  char texts[CLASSES_PER_THREAD][MPI_MAX_ERROR_STRING];
} recent;
static HY_THREAD_LOCAL recent *own;
static pthread_key_t owner;

/* The causes of stored errors. A cause's number, modulo KEPT_CAUSES, is its place. */
static struct {
  pthread_mutex_t mutex;
  hy_cause latest;
  struct {
    hy_cause number;
    bool unreported;
    char text[MPI_MAX_ERROR_STRING];
  } places[KEPT_CAUSES];
} kept = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static char *own_text(int error_class) {
  for (int i = 0; own != NULL && i < CLASSES_PER_THREAD; i++)
    if (own->classes[i] == error_class) return own->texts[i];
  return NULL;
}

static void forget_own(void *causes) {
  free(causes);
  own = NULL;
}

__attribute__((constructor)) static void create_key(void) { pthread_key_create(&owner, forget_own); }

/* The first thread to fail allocates nothing, so it can also say that memory has run out. */
static recent *make_own(void) {
  static recent first;
  static bool is_taken;
  if (!__atomic_exchange_n(&is_taken, true, __ATOMIC_RELAXED)) return &first;
  int saved = errno; /* for a format with %m */
  recent *causes = calloc(1, sizeof *causes);
  pthread_setspecific(owner, causes);
  errno = saved;
  return causes;
}

void hy_error_record(int error_class, const char *format, ...) {
  if (error_class <= MPI_SUCCESS || error_class > MPI_ERR_ABI) return;
  if (own == NULL) own = make_own();
  if (own == NULL) return;
  char *text = own_text(error_class);
  if (text == NULL) {
    own->classes[own->oldest] = error_class;
    text = own->texts[own->oldest];
    own->oldest = (own->oldest + 1) % CLASSES_PER_THREAD;
  }
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, MPI_MAX_ERROR_STRING, format, arguments);
  va_end(arguments);
}

void hy_error_cause(int error_class, char *text, size_t capacity) {
  const char *cause = own_text(error_class);
  snprintf(text, capacity, "%s", cause != NULL ? cause : "");
}

/* An error may never be reported, so a full table gives up any place. */
hy_cause hy_error_keep(int error_class) {
  pthread_mutex_lock(&kept.mutex);
  hy_cause cause = kept.latest + 1;
  while (cause - kept.latest <= KEPT_CAUSES && kept.places[cause % KEPT_CAUSES].unreported) cause++;
  kept.latest = kept.places[cause % KEPT_CAUSES].number = cause;
  kept.places[cause % KEPT_CAUSES].unreported = true;
  hy_error_cause(error_class, kept.places[cause % KEPT_CAUSES].text, MPI_MAX_ERROR_STRING);
  pthread_mutex_unlock(&kept.mutex);
  return cause;
}

void hy_error_restore(int error_class, hy_cause cause) {
  pthread_mutex_lock(&kept.mutex);
  bool present = kept.places[cause % KEPT_CAUSES].number == cause;
  if (present) kept.places[cause % KEPT_CAUSES].unreported = false;
  hy_error_record(error_class, "%s", present ? kept.places[cause % KEPT_CAUSES].text : "");
  pthread_mutex_unlock(&kept.mutex);
}

void hy_fatal(const char *format, ...) {
  char message[2 * MPI_MAX_ERROR_STRING];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  hy_job_fail(MPI_ERR_INTERN, message, NULL);
}

static void *require(void *memory, size_t bytes) {
  if (memory == NULL) hy_fatal("out of memory: %zu bytes are needed to go on communicating", bytes);
  return memory;
}

void *hy_allocate_or_abort(size_t bytes) { return require(calloc(1, bytes > 0 ? bytes : 1), bytes); }

void *hy_allocate_lines(size_t bytes) {
  size_t whole = hy_round_up((int64_t)bytes, HY_CACHE_LINE);
  void *memory = aligned_alloc(HY_CACHE_LINE, whole);
  return memory != NULL ? memset(memory, 0, whole) : NULL;
}

void *hy_allocate_lines_or_abort(size_t bytes) { return require(hy_allocate_lines(bytes), bytes); }
