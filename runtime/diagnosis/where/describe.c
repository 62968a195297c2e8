#include "runtime/diagnosis/where/describe.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/diagnosis/where/symbols.h"

enum { RUNS_SHOWN = 8, STACKS_SHOWN = 8, PROCESSES_SHOWN = 4, FRAMES_SHOWN = 20 };

void hy_describe_clean(char *text, bool keep_lines) {
  for (; *text != '\0'; text++)
    if ((unsigned char)*text < ' ' && !(keep_lines && *text == '\n')) *text = '?';
}

void hy_describe_ranks(hy_bytes *out, const int *ranks, int count) {
  hy_bytes_format(out, count == 1 ? "rank" : "ranks");
  int i = 0;
  for (int runs = 0; i < count && runs < RUNS_SHOWN; runs++) {
    int first = i++;
    while (i < count && ranks[i] == ranks[i - 1] + 1) i++;
    hy_bytes_format(out, "%s %d", runs > 0 ? "," : "", ranks[first]);
    if (i - first > 1) hy_bytes_format(out, "-%d", ranks[i - 1]);
  }
  if (i < count) hy_bytes_format(out, " and %d more", count - i);
}

static const char *frames_of(const hy_located *one) { return strchrnul(one->location, '\n'); }

static int compare(const void *left, const void *right) {
  const hy_located *a = left, *b = right;
  int order = strcmp(frames_of(a), frames_of(b));
  return order != 0 ? order : a->rank - b->rank;
}

/* Such as "ranks 0-1: processes 70 on a, 71 on b". */
static void put_processes(hy_bytes *out, const hy_located *group, int count) {
  int *ranks = hy_allocate_or_abort(count * sizeof *ranks);
  for (int i = 0; i < count; i++) ranks[i] = group[i].rank;
  hy_bytes_format(out, "    ");
  if (ranks[0] >= 0) hy_describe_ranks(out, ranks, count);
  hy_bytes_format(out, "%s%s", ranks[0] >= 0 ? ": " : "", count > 1 ? "processes" : "process");
  free(ranks);
  for (int i = 0; i < hy_min(count, PROCESSES_SHOWN); i++) {
    char *own_host = NULL;
    long process = strtol(group[i].location, &own_host, 10);
    const char *host = group[i].host != NULL ? group[i].host : own_host + (*own_host == ' ');
    hy_bytes_format(out, "%s %ld on %.*s", i > 0 ? "," : "", process, (int)strcspn(host, "\n"), host);
  }
  hy_bytes_format(out, count > PROCESSES_SHOWN ? " and so on\n" : "\n");
}

/* Leaves the line's first word in it, and returns its path. NULL if it is no frame. */
static const char *split_frame(char *line, uint64_t *offset) {
  char *path = strchr(line, ' ');
  if (path == NULL) return NULL;
  *path++ = '\0';
  *offset = strtoull(path, &path, 16);
  return path + (*path == ' ');
}

static void put_frames(hy_bytes *out, const char *frames) {
  hy_bytes lines = {0};
  hy_bytes_format(&lines, "%s", frames);
  int shown = 0;
  bool past_main = false;
  for (char *line = NULL; (line = hy_bytes_take_line(&lines)) != NULL;) {
    uint64_t offset = 0;
    const char *path = split_frame(line, &offset);
    if (path == NULL) continue;
    const char *colon = strchr(line, ':');
    if (colon != NULL) {
      hy_bytes_format(out, "      the %.*s was made by %s\n", (int)(colon - line), line, colon + 1);
      hy_symbols_put(out, "        in ", path, offset);
    } else if (!past_main && shown++ < FRAMES_SHOWN) {
      past_main = hy_symbols_put(out, "      in ", path, offset);
    }
  }
  if (shown > FRAMES_SHOWN) hy_bytes_format(out, "      and more\n");
  hy_bytes_free(&lines);
}

void hy_describe_locations(hy_bytes *out, hy_located *all, int count) {
  size_t start = hy_bytes_size(out);
  int stacks = 0;
  if (count > 0) qsort(all, count, sizeof *all, compare);
  for (int first = 0, end = 0; first < count; first = end) {
    while (end < count && strcmp(frames_of(&all[first]), frames_of(&all[end])) == 0) end++;
    if (stacks++ >= STACKS_SHOWN) continue;
    put_processes(out, all + first, end - first);
    put_frames(out, frames_of(&all[first]));
  }
  if (stacks > STACKS_SHOWN) hy_bytes_format(out, "    and %d more stacks\n", stacks - STACKS_SHOWN);
  hy_symbols_close();
  hy_describe_clean(hy_bytes_front(out) + start, true);
}

void hy_describe_place(hy_bytes *out, const char *location) {
  size_t start = hy_bytes_size(out);
  hy_bytes lines = {0}, calls = {0};
  hy_bytes_format(&lines, "%s", location);
  hy_bytes_take_line(&lines);
  char *line = hy_bytes_take_line(&lines);
  uint64_t offset = 0;
  const char *path = line != NULL ? split_frame(line, &offset) : NULL;
  if (path != NULL) hy_symbols_put(&calls, "", path, offset);
  for (const char *joint = ""; (line = hy_bytes_take_line(&calls)) != NULL; joint = ", inlined in ") {
    const char *file = strstr(line, " at ");
    int kept = file != NULL ? (int)(file + strlen(" at ") - line) : 0;
    hy_bytes_format(out, "%s%.*s%s", joint, kept, line, file != NULL ? basename(line + kept) : line);
  }
  if (path == NULL) hy_bytes_format(out, "an unknown place");
  hy_describe_clean(hy_bytes_front(out) + start, false);
  hy_bytes_free(&lines);
  hy_bytes_free(&calls);
}
