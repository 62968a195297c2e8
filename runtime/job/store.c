#include "runtime/job/store.h"

#include <search.h>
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

void hy_store_clear(hy_store *store) {
  tdestroy(store->tree, free);
  store->tree = NULL;
}
