/* runtime/job/store.h: a map from strings to strings. It keeps copies. Start from a zeroed store. */
#pragma once

typedef struct hy_store {
  void *tree;
} hy_store;

/* Replaces any earlier value; NULL removes the key. */
void hy_store_set(hy_store *store, const char *key, const char *value);
/* NULL if the key is absent. The text lasts until the key is next set. */
const char *hy_store_get(const hy_store *store, const char *key);
/* The number of a name. One that is new gets *count, which then grows. */
int hy_store_number(hy_store *store, const char *name, int *count);
void hy_store_clear(hy_store *store);
