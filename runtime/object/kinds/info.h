/* runtime/object/kinds/info.h: info objects, which are string pairs in the order that their keys were first
 * set. Ownership: an info copies its strings. A string that it returns lasts until that key changes. Threads:
 * the caller holds the process lock. */
#pragma once
#include "runtime/object/object.h"

int hy_info_create(hy_info **out);
/* `info` may be NULL, which gives an empty one. */
int hy_info_dup(const hy_info *info, hy_info **out);
/* `info` may be NULL. */
void hy_info_release(hy_info *info);
/* Ends a function that builds an info: hands it out, or releases it if `err` is an error. Returns `err`. */
int hy_info_deliver(hy_info *info, int err, hy_info **out);

int hy_info_set(hy_info *info, const char *key, const char *value);
int hy_info_set_number(hy_info *info, const char *key, int64_t value);
/* Sets every pair of `from`, which may be NULL. */
int hy_info_merge(hy_info *info, const hy_info *from);

/* These take a NULL info. A missing value gives NULL; a missing or malformed one gives `otherwise`. */
const char *hy_info_find(const hy_info *info, const char *key);
bool hy_info_flag(const hy_info *info, const char *key, bool otherwise);
int64_t hy_info_number(const hy_info *info, const char *key, int64_t otherwise);
int hy_info_count(const hy_info *info);

/* Copies what fits into *capacity bytes, terminated, then sets *capacity to the bytes that all of it needs.
 */
int hy_string_deliver(const char *text, int *capacity, char *out);

/* MPI_INFO_ENV. */
extern hy_info *const hy_info_env;

int hy_info_free(hy_info **info);
int hy_info_delete(hy_info *info, const char *key);
int hy_info_get_nkeys(const hy_info *info, int *nkeys);
int hy_info_get_nthkey(const hy_info *info, int n, char *key);
int hy_info_get_string(const hy_info *info, const char *key, int *buflen, char *value, int *flag);
int hy_info_get(const hy_info *info, const char *key, int valuelen, char *value, int *flag);
int hy_info_get_valuelen(const hy_info *info, const char *key, int *valuelen, int *flag);
