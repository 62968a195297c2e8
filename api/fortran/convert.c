#include "api/fortran/convert.h"

#include <stdio.h>
#include <string.h>

void *hy_fortran_allocate(size_t bytes) {
  void *memory = calloc(1, bytes);
  if (memory != NULL) return memory;
  fprintf(stderr, "halyard: out of memory: %zu bytes are needed for a Fortran argument\n", bytes);
  PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_NO_MEM);
  abort();
}

MPI_Aint *hy_fortran_addresses(const int *values, int count) {
  MPI_Aint *addresses = hy_fortran_allocate((hy_max(count, 0) + 1L) * sizeof *addresses);
  for (int i = 0; i < count; i++) addresses[i] = values[i];
  return addresses;
}

static int trimmed_length(const char *text, int length) {
  while (length > 0 && text[length - 1] == ' ') length--;
  return length;
}

char *hy_fortran_string(const char *text, int length, bool trim) {
  length = trimmed_length(text, length);
  for (; trim && length > 0 && text[0] == ' '; length--) text++;
  return memcpy(hy_fortran_allocate(length + 1), text, length);
}

void hy_fortran_pad(char *text, int length, const char *string, int limit) {
  size_t used = strnlen(string, hy_min(length, limit));
  memcpy(text, string, used);
  memset(text + used, ' ', length - used);
}

static bool is_sentinel(const char *text) { return HY_SENTINEL(arguments, text) >= 0; }

static char **strings_apart(const char *text, int length, size_t step, int count) {
  if (count < 0)
    for (count = 0; trimmed_length(text + count * step, length) > 0;) count++;
  char **strings = hy_fortran_allocate((count + 1) * sizeof *strings);
  for (int i = 0; i < count; i++) strings[i] = hy_fortran_string(text + i * step, length, true);
  return strings;
}

char **hy_fortran_strings(const char *text, int length, int count) {
  return count == 0 || is_sentinel(text) ? NULL : strings_apart(text, length, length, count);
}

void hy_fortran_strings_free(char ***strings) {
  for (char **string = *strings; string != NULL && *string != NULL; string++) free(*string);
  free(*strings);
}

/* List i is row i of a count-by-any array. */
char ***hy_fortran_string_lists(const char *text, int length, int count) {
  if (count == 0 || is_sentinel(text)) return NULL;
  char ***lists = hy_fortran_allocate((count + 1) * sizeof *lists);
  for (int i = 0; i < count; i++)
    lists[i] = strings_apart(text + (size_t)i * length, length, (size_t)count * length, -1);
  return lists;
}

void hy_fortran_string_lists_free(char ****lists) {
  for (char ***list = *lists; list != NULL && *list != NULL; list++) hy_fortran_strings_free(list);
  free(*lists);
}
