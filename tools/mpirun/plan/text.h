/* tools/mpirun/plan/text.h: strings, lists of them, and the lines of users' files.
 * Ownership: everything comes from an arena and is freed with it. Lists borrow their items. */
#pragma once
#include "runtime/base/compiler.h"

enum { HY_MAX_FILE_BYTES = 16 << 20 };

typedef struct hy_arena {
  struct hy_arena_block *blocks;
} hy_arena;

/* Zeroed memory. */
void *hy_arena_allocate(hy_arena *arena, size_t bytes);
/* Makes room for one more item in an array of `count` that only this function has allocated. */
void *hy_arena_grow(hy_arena *arena, void *items, int count, size_t item_bytes);
char *hy_arena_copy(hy_arena *arena, const char *text, size_t length);
HY_PRINTF(2) char *hy_arena_format(hy_arena *arena, const char *format, ...);
void hy_arena_free(hy_arena *arena);

typedef struct hy_words {
  const char **items; /* ended by NULL, unless the list is empty */
  int count;
} hy_words;
void hy_words_add(hy_arena *arena, hy_words *words, const char *word);

/* Splits a line at blanks, with the shell's quotes, backslashes and # comments, and no expansion.
 * Returns false if a quote is left open. */
bool hy_words_split(hy_arena *arena, const char *line, hy_words *words);

/* Splits a file as editors save them: with any kind of line end, and perhaps a byte order mark.
 * `name` is for messages. */
int hy_text_lines(hy_arena *arena, const char *name, const char *data, size_t bytes, hy_words *lines);
int hy_text_read_lines(hy_arena *arena, const char *path, hy_words *lines);

/* A shortened copy for a message, with unprintable bytes spelled out. */
const char *hy_text_shown(hy_arena *arena, const char *text);
/* The latest cause of an error class. */
const char *hy_text_cause(hy_arena *arena, int err);
bool hy_text_starts(const char *text, const char *prefix);
/* Whether the word, in any letter case, is one of those that blanks separate in `words`. */
bool hy_text_among(const char *word, const char *words);
/* The parts between any of the separators. Empty ones are left out. */
hy_words hy_text_split(hy_arena *arena, const char *text, const char *separators);
/* For a set of ranks such as "0,4-7", "all" or "none": 1 if it has the rank, 0 if not, -1 if it is malformed.
 */
int hy_text_has_rank(const char *set, int rank);
