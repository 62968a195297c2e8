#include "runtime/object/kinds/memory_kinds.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "runtime/job/job.h"
#include "runtime/memory/memory.h"
#include "runtime/object/kinds/info.h"
#include "runtime/object/kinds/session.h"

static const char PROVIDED[] = "mpi_memory_alloc_kinds", ASSERTED[] = "mpi_assert_memory_alloc_kinds";

static const struct {
  const char *name, *restrictors;
  bool needs_gpu;
} kinds[] = {
    {"mpi", "alloc_mem,win_allocate,win_allocate_shared", false},
    {"system", "", false},
    {"cuda", "device,host,managed", true},
};

typedef struct word {
  const char *start;
  size_t length;
} word;

static word whole(const char *text) { return (word){text, strlen(text)}; }

/* Takes the part before the next separator off `rest`, without the blanks around it. */
static word take(word *rest, char separator) {
  const char *end = memchr(rest->start, separator, rest->length);
  word part = {rest->start, end != NULL ? (size_t)(end - rest->start) : rest->length};
  size_t taken = part.length + (end != NULL);
  *rest = (word){rest->start + taken, rest->length - taken};
  while (part.length > 0 && part.start[0] == ' ') part = (word){part.start + 1, part.length - 1};
  while (part.length > 0 && part.start[part.length - 1] == ' ') part.length--;
  return part;
}

static bool is_listed(word wanted, const char *list) {
  for (word rest = whole(list); rest.length > 0;) {
    word item = take(&rest, ',');
    if (item.length == wanted.length && strncasecmp(item.start, wanted.start, item.length) == 0) return true;
  }
  return false;
}

static bool is_supported(word request, bool asked) {
  word name = take(&request, ':');
  for (size_t i = 0; i < HY_LENGTH(kinds); i++) {
    if (!is_listed(name, kinds[i].name) ||
        (kinds[i].needs_gpu && (hy_device == NULL || !hy_device->present(asked))))
      continue;
    while (request.length > 0)
      if (!is_listed(take(&request, ':'), kinds[i].restrictors)) return false;
    return true;
  }
  return false;
}

static void append(char list[MPI_MAX_INFO_VAL + 1], word kind) {
  size_t used = strlen(list);
  if (used + 1 + kind.length > MPI_MAX_INFO_VAL) return;
  snprintf(list + used, MPI_MAX_INFO_VAL + 1 - used, "%s%.*s", used > 0 ? "," : "", (int)kind.length,
           kind.start);
}

int hy_memory_kinds_provide(hy_info *hints, const char *request) {
  if (request == NULL) request = hy_job_asked(PROVIDED);
  char list[MPI_MAX_INFO_VAL + 1] = "";
  for (word rest = whole(request != NULL ? request : ""); rest.length > 0;) {
    word kind = take(&rest, ',');
    if (is_supported(kind, true)) append(list, kind);
  }
  for (size_t i = 0; i < HY_LENGTH(kinds); i++) {
    word kind = whole(kinds[i].name);
    if (is_supported(kind, false) && !is_listed(kind, list)) append(list, kind);
  }
  return hy_info_set(hints, PROVIDED, list);
}

static bool all_supported(const char *list) {
  for (word rest = whole(list); rest.length > 0;)
    if (!is_supported(take(&rest, ','), true)) return false;
  return true;
}

int hy_memory_kinds_inherit(hy_info *hints, const hy_session *session, const hy_info *given) {
  const char *asserted = hy_info_find(given, ASSERTED);
  if (asserted != NULL && all_supported(asserted)) {
    int err = hy_info_set(hints, ASSERTED, asserted);
    return err == MPI_SUCCESS ? hy_info_set(hints, PROVIDED, asserted) : err;
  }
  if (session == NULL) return hy_memory_kinds_provide(hints, NULL);
  return hy_info_set(hints, PROVIDED, hy_info_find(session->hints, PROVIDED));
}
