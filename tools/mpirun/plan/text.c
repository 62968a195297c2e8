#include "tools/mpirun/plan/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"

struct hy_arena_block {
  struct hy_arena_block *next;
  char data[];
};

void *hy_arena_allocate(hy_arena *arena, size_t bytes) {
  struct hy_arena_block *block = hy_allocate_or_abort(sizeof *block + bytes);
  block->next = arena->blocks;
  arena->blocks = block;
  return block->data;
}

/* An array holds a power of two of items, and one more that stays zero. */
void *hy_arena_grow(hy_arena *arena, void *items, int count, size_t item_bytes) {
  if ((count & (count - 1)) != 0) return items;
  void *larger = hy_arena_allocate(arena, (hy_max(2 * (int64_t)count, 1) + 1) * item_bytes);
  return count > 0 ? memcpy(larger, items, count * item_bytes) : larger;
}

char *hy_arena_copy(hy_arena *arena, const char *text, size_t length) {
  return memcpy(hy_arena_allocate(arena, length + 1), text, length);
}

char *hy_arena_format(hy_arena *arena, const char *format, ...) {
  char *text = NULL;
  va_list arguments;
  va_start(arguments, format);
  int length = vasprintf(&text, format, arguments);
  va_end(arguments);
  if (length < 0) hy_fatal("out of memory");
  char *copy = hy_arena_copy(arena, text, length);
  free(text);
  return copy;
}

void hy_arena_free(hy_arena *arena) {
  while (arena->blocks != NULL) {
    struct hy_arena_block *block = arena->blocks;
    arena->blocks = block->next;
    free(block);
  }
}

void hy_words_add(hy_arena *arena, hy_words *words, const char *word) {
  words->items = hy_arena_grow(arena, words->items, words->count, sizeof *words->items);
  words->items[words->count++] = word;
}

bool hy_words_split(hy_arena *arena, const char *line, hy_words *words) {
  static const char blanks[] = " \t\f\v";
  char *out = hy_arena_allocate(arena, strlen(line) + 1), quote = 0;
  for (line += strspn(line, blanks); *line != '\0' && *line != '#'; line += strspn(line, blanks), out++) {
    hy_words_add(arena, words, out);
    for (; *line != '\0' && (quote != 0 || strchr(blanks, *line) == NULL); line++) {
      if (*line == '\\' && line[1] != '\0' && (quote == 0 || (quote == '"' && strchr("\"\\", line[1]))))
        *out++ = *++line;
      else if (*line == quote || (quote == 0 && (*line == '"' || *line == '\'')))
        quote ^= *line;
      else
        *out++ = *line;
    }
  }
  return quote == 0;
}

int hy_text_lines(hy_arena *arena, const char *name, const char *data, size_t bytes, hy_words *lines) {
  if (bytes > HY_MAX_FILE_BYTES)
    return hy_fail(MPI_ERR_ARG, "%s is larger than %d MiB", name, HY_MAX_FILE_BYTES >> 20);
  if (memchr(data, '\0', bytes) != NULL)
    return hy_fail(MPI_ERR_ARG, "%s holds zero bytes, as UTF-16 does; save it as UTF-8", name);
  for (char *line = hy_arena_copy(arena, data, bytes); *line != '\0';) {
    if (hy_text_starts(line, "\xef\xbb\xbf")) line += 3;
    hy_words_add(arena, lines, line);
    char *end = line + strcspn(line, "\r\n");
    line = end + (hy_text_starts(end, "\r\n") ? 2 : *end != '\0');
    *end = '\0';
  }
  return MPI_SUCCESS;
}

int hy_text_read_lines(hy_arena *arena, const char *path, hy_words *lines) {
  const char *name = hy_text_shown(arena, path);
  int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return hy_fail(MPI_ERR_ARG, "cannot read %s: %m", name);
  hy_bytes data = {0};
  do errno = 0;
  while (hy_bytes_size(&data) <= HY_MAX_FILE_BYTES && hy_bytes_read(&data, fd) >= 0);
  int err = errno != 0 ? hy_fail(MPI_ERR_ARG, "cannot read %s: %m", name)
                       : hy_text_lines(arena, name, hy_bytes_front(&data), hy_bytes_size(&data), lines);
  hy_bytes_free(&data);
  close(fd);
  return err;
}

const char *hy_text_shown(hy_arena *arena, const char *text) {
  enum { MOST = 160 };
  char *shown = hy_arena_allocate(arena, MOST + 8), *out = shown;
  for (const unsigned char *byte = (const unsigned char *)text; *byte != '\0'; byte++) {
    if (out - shown >= MOST) {
      stpcpy(out, "...");
      break;
    }
    out += sprintf(out, *byte >= ' ' && *byte < 0x7f ? "%c" : "\\x%02x", *byte);
  }
  return shown;
}

const char *hy_text_cause(hy_arena *arena, int err) {
  char *cause = hy_arena_allocate(arena, MPI_MAX_ERROR_STRING);
  hy_error_cause(err, cause, MPI_MAX_ERROR_STRING);
  return cause;
}

bool hy_text_starts(const char *text, const char *prefix) {
  return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool hy_text_among(const char *word, const char *words) {
  for (size_t length = 0; *words != '\0'; words += length + (words[length] == ' ')) {
    length = strcspn(words, " ");
    if (strncasecmp(words, word, length) == 0 && word[length] == '\0') return true;
  }
  return false;
}

hy_words hy_text_split(hy_arena *arena, const char *text, const char *separators) {
  hy_words parts = {0};
  char *rest = NULL;
  for (char *part = strtok_r(hy_arena_copy(arena, text, strlen(text)), separators, &rest); part != NULL;
       part = strtok_r(NULL, separators, &rest))
    hy_words_add(arena, &parts, part);
  return parts;
}

int hy_text_has_rank(const char *set, int rank) {
  if (hy_text_among(set, "all -1 none")) return !hy_text_among(set, "none");
  bool found = false;
  do {
    int first = hy_wire_digits(&set, HY_MAX_RANKS), last = first;
    if (*set == '-') {
      set++;
      last = hy_wire_digits(&set, HY_MAX_RANKS);
    }
    if (first < 0 || last < first) return -1;
    found |= first <= rank && rank <= last;
  } while (*set++ == ',');
  return set[-1] == '\0' ? found : -1;
}
