#include "runtime/job/store.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/base/error.h"

/* An entry is its key followed by its value, so it compares like a bare key. */
static int compare(const void *a, const void *b) { return strcmp(a, b); }

void hy_store_set(hy_store *store, const char *key, const char *value) {
  char **found = tfind(key, &store->tree, compare), *old = found != NULL ? *found : NULL;
  if (old != NULL) tdelete(key, &store->tree, compare);
  if (value != NULL) {
    char *entry = hy_allocate_or_abort(strlen(key) + strlen(value) + 2);
    stpcpy(stpcpy(entry, key) + 1, value);
    if (tsearch(entry, &store->tree, compare) == NULL) hy_fatal("out of memory for the key %s", key);
  }
  free(old);
}

const char *hy_store_get(const hy_store *store, const char *key) {
  char **found = tfind(key, &store->tree, compare);
  return found != NULL ? *found + strlen(key) + 1 : NULL;
}

int hy_store_number(hy_store *store, const char *name, int *count) {
  const char *known = hy_store_get(store, name);
  if (known != NULL) return (int)strtol(known, NULL, 10);
  char text[16];
  snprintf(text, sizeof text, "%d", *count);
  hy_store_set(store, name, text);
  return (*count)++;
}

void hy_store_clear(hy_store *store) {
  tdestroy(store->tree, free);
  store->tree = NULL;
}
