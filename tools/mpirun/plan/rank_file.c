#include "tools/mpirun/plan/rank_file.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/plan/hosts.h"

static int parse_line(hy_arena *arena, const char *line, hy_rank_entries *out) {
  hy_words words = hy_text_split(arena, hy_arena_copy(arena, line, strcspn(line, "#")), " \t\f\v=");
  if (words.count == 0) return MPI_SUCCESS;
  hy_rank_entry entry = {0};
  if (words.count < 5 || !hy_text_among(words.items[0], "rank") ||
      !hy_text_among(words.items[3], "slot slots") ||
      !hy_wire_number(words.items[1], 0, HY_MAX_RANKS - 1, &entry.rank))
    return hy_fail(MPI_ERR_ARG, "\"%s\" is not of the form: rank N=HOST slot=CORES",
                   hy_text_shown(arena, line));
  entry.host = words.items[2];
  bool relative = hy_text_starts(entry.host, "+n") && hy_wire_number(entry.host + 2, 0, INT32_MAX, &(int){0});
  int err = relative ? MPI_SUCCESS : hy_hosts_add(arena, &(hy_hosts){0}, entry.host, 1);
  if (err != MPI_SUCCESS) return err;
  /* Blanks may stand beside the punctuation of the list, but not in its place. */
  char *slots = hy_arena_allocate(arena, strlen(line) + 1), *end = slots;
  for (int i = 4; i < words.count; i++) {
    const char *word = words.items[i];
    if (word[strspn(word, "0123456789*,;:-")] != '\0' ||
        (i > 4 && strchr(",;:-", end[-1]) == NULL && strchr(",;:-", *word) == NULL))
      return hy_fail(MPI_ERR_ARG, "unexpected \"%s\"; cores are listed as 0,2-3 or PACKAGE:0-3",
                     hy_text_shown(arena, word));
    end = stpcpy(end, word);
  }
  entry.slots = slots;
  out->items = hy_arena_grow(arena, out->items, out->count, sizeof *out->items);
  out->items[out->count++] = entry;
  return MPI_SUCCESS;
}

static int compare(const void *left, const void *right) {
  return ((const hy_rank_entry *)left)->rank - ((const hy_rank_entry *)right)->rank;
}

int hy_rank_file_parse(hy_arena *arena, const char *name, const hy_words *lines, hy_rank_entries *out) {
  *out = (hy_rank_entries){0};
  for (int i = 0; i < lines->count; i++) {
    int err = parse_line(arena, lines->items[i], out);
    if (err != MPI_SUCCESS) return hy_fail(err, "%s, line %d: %s", name, i + 1, hy_text_cause(arena, err));
  }
  if (out->count == 0) return hy_fail(MPI_ERR_ARG, "%s names no rank", name);
  qsort(out->items, out->count, sizeof *out->items, compare);
  for (int rank = 0; rank < out->count; rank++) {
    int found = out->items[rank].rank;
    if (found < rank) return hy_fail(MPI_ERR_ARG, "%s names rank %d twice", name, found);
    if (found > rank) return hy_fail(MPI_ERR_ARG, "%s has no line for rank %d", name, rank);
  }
  return MPI_SUCCESS;
}
