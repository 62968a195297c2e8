#include "runtime/object/kinds/info.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "runtime/base/error.h"
#include "runtime/base/memory/pool.h"

/* Each pair is one allocation: the key, its terminator, then the value. */
struct hy_info {
  hy_object object;
  char **pairs;
  int count, capacity;
};

static hy_info environment = {.object = {HY_KIND_INFO, HY_ABI_VALUE(MPI_INFO_ENV), 1, NULL}};
hy_info *const hy_info_env = &environment;
static hy_pool pool = HY_POOL_INIT(sizeof(hy_info));

static void destroy(hy_object *object) {
  hy_info *info = (hy_info *)object;
  for (int i = 0; i < info->count; i++) free(info->pairs[i]);
  free(info->pairs);
  hy_pool_release_any_time(&pool, info);
}

int hy_info_create(hy_info **out) {
  hy_info *info = hy_pool_acquire_any_time(&pool);
  if (info == NULL) return hy_fail_memory("an info object");
  *info = (hy_info){.count = 0};
  hy_object_init(&info->object, HY_KIND_INFO, destroy);
  *out = info;
  return MPI_SUCCESS;
}

void hy_info_release(hy_info *info) {
  if (info != NULL) hy_object_release(&info->object);
}

int hy_info_deliver(hy_info *info, int err, hy_info **out) {
  if (err == MPI_SUCCESS) {
    *out = info;
  } else {
    hy_info_release(info);
  }
  return err;
}

int hy_info_free(hy_info **info) {
  if (*info == hy_info_env) return hy_fail(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
  hy_info_release(*info);
  *info = NULL;
  return MPI_SUCCESS;
}

static const char *value_of(const char *pair) { return pair + strlen(pair) + 1; }

/* The count if the key is absent. */
static int position_of(const hy_info *info, const char *key) {
  int i = 0;
  while (i < info->count && strcmp(info->pairs[i], key) != 0) i++;
  return i;
}

static int check_key(const char *key) {
  if (key[0] == '\0') return hy_fail(MPI_ERR_INFO_KEY, "key is empty");
  if (strnlen(key, MPI_MAX_INFO_KEY) < MPI_MAX_INFO_KEY) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_INFO_KEY, "key \"%.32s...\" is over %d characters", key, MPI_MAX_INFO_KEY - 1);
}

static int store(hy_info *info, int position, const char *key, const char *value) {
  if (position == info->capacity) {
    int capacity = 2 * info->capacity + 8;
    char **pairs = realloc(info->pairs, capacity * sizeof *pairs);
    if (pairs == NULL) return hy_fail_memory("an info key");
    info->pairs = pairs;
    info->capacity = capacity;
  }
  char *pair = NULL;
  if (asprintf(&pair, "%s%c%s", key, '\0', value) < 0) return hy_fail_memory("an info value");
  if (position < info->count) free(info->pairs[position]);
  if (position == info->count) info->count++;
  info->pairs[position] = pair;
  return MPI_SUCCESS;
}

int hy_info_set(hy_info *info, const char *key, const char *value) {
  int err = check_key(key);
  if (err != MPI_SUCCESS) return err;
  if (strnlen(value, MPI_MAX_INFO_VAL + 1) > MPI_MAX_INFO_VAL)
    return hy_fail(MPI_ERR_INFO_VALUE, "the value of \"%s\" is over %d characters", key, MPI_MAX_INFO_VAL);
  return store(info, position_of(info, key), key, value);
}

int hy_info_set_number(hy_info *info, const char *key, int64_t value) {
  char text[24];
  snprintf(text, sizeof text, "%" PRId64, value);
  return hy_info_set(info, key, text);
}

int hy_info_merge(hy_info *info, const hy_info *from) {
  bool was_empty = info->count == 0;
  int err = MPI_SUCCESS;
  for (int i = 0; err == MPI_SUCCESS && i < hy_info_count(from); i++) {
    const char *key = from->pairs[i];
    err = store(info, was_empty ? i : position_of(info, key), key, value_of(key));
  }
  return err;
}

int hy_info_dup(const hy_info *info, hy_info **out) {
  hy_info *copy = NULL;
  int err = hy_info_create(&copy);
  if (err == MPI_SUCCESS) err = hy_info_merge(copy, info);
  return hy_info_deliver(copy, err, out);
}

int hy_info_delete(hy_info *info, const char *key) {
  int err = check_key(key);
  if (err != MPI_SUCCESS) return err;
  int position = position_of(info, key);
  if (position == info->count) return hy_fail(MPI_ERR_INFO_NOKEY, "key \"%s\" is not set", key);
  free(info->pairs[position]);
  info->count--;
  memmove(&info->pairs[position], &info->pairs[position + 1], (info->count - position) * sizeof(char *));
  return MPI_SUCCESS;
}

int hy_info_count(const hy_info *info) { return info != NULL ? info->count : 0; }

const char *hy_info_find(const hy_info *info, const char *key) {
  if (info == NULL) return NULL;
  int position = position_of(info, key);
  return position < info->count ? value_of(info->pairs[position]) : NULL;
}

static bool only_blanks(const char *text) { return text[strspn(text, " \t")] == '\0'; }

static bool is_word(const char *text, const char *word) {
  text += strspn(text, " \t");
  return strncasecmp(text, word, strlen(word)) == 0 && only_blanks(text + strlen(word));
}

bool hy_info_flag(const hy_info *info, const char *key, bool otherwise) {
  const char *value = hy_info_find(info, key);
  if (value == NULL) return otherwise;
  return is_word(value, "true") || (otherwise && !is_word(value, "false"));
}

int64_t hy_info_number(const hy_info *info, const char *key, int64_t otherwise) {
  const char *value = hy_info_find(info, key);
  if (value == NULL) return otherwise;
  char *end = NULL;
  errno = 0;
  int64_t number = strtoll(value, &end, 10);
  return errno == 0 && end != value && only_blanks(end) ? number : otherwise;
}

int hy_info_get_nkeys(const hy_info *info, int *nkeys) {
  *nkeys = info->count;
  return MPI_SUCCESS;
}

int hy_info_get_nthkey(const hy_info *info, int n, char *key) {
  if (n < 0 || n >= info->count)
    return hy_fail(MPI_ERR_ARG, "n is %d, but there are %d keys", n, info->count);
  memcpy(key, info->pairs[n], strlen(info->pairs[n]) + 1);
  return MPI_SUCCESS;
}

int hy_string_deliver(const char *text, int *capacity, char *out) {
  if (*capacity < 0) return hy_fail(MPI_ERR_ARG, "the buffer's length is %d", *capacity);
  if (*capacity > 0 && out == NULL)
    return hy_fail(MPI_ERR_ARG, "the buffer is NULL, with length %d", *capacity);
  *capacity = snprintf(out, *capacity, "%s", text) + 1;
  return MPI_SUCCESS;
}

int hy_info_get_string(const hy_info *info, const char *key, int *buflen, char *value, int *flag) {
  int err = check_key(key);
  if (err != MPI_SUCCESS) return err;
  const char *found = hy_info_find(info, key);
  *flag = found != NULL;
  return found != NULL ? hy_string_deliver(found, buflen, value) : MPI_SUCCESS;
}

int hy_info_get(const hy_info *info, const char *key, int valuelen, char *value, int *flag) {
  int capacity = (int)hy_min(valuelen, MPI_MAX_INFO_VAL) + 1;
  return hy_info_get_string(info, key, &capacity, value, flag);
}

int hy_info_get_valuelen(const hy_info *info, const char *key, int *valuelen, int *flag) {
  int needed = 0;
  int err = hy_info_get_string(info, key, &needed, NULL, flag);
  if (needed > 0) *valuelen = needed - 1;
  return err;
}
