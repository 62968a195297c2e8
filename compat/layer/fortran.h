/* compat/layer/fortran.h: a family's Fortran sentinels and array descriptors, as its C functions take them.
 * Threads: any. */
#pragma once
#include "api/fortran/callback.h"
#include "compat/layer/layer.h"

/* In hy_meanings, above the handles. */
typedef enum hy_sentinel {
  HY_SENTINEL_BOTTOM = HY_PREDEFINED_HANDLES,
  HY_SENTINEL_IN_PLACE,
  HY_SENTINEL_BUFFER_AUTOMATIC,
  HY_SENTINEL_STATUS_IGNORE,
  HY_SENTINEL_STATUSES_IGNORE,
  HY_SENTINEL_ERRCODES_IGNORE,
  HY_SENTINEL_ARGV_NULL,
  HY_SENTINEL_ARGVS_NULL,
  HY_SENTINEL_UNWEIGHTED,
  HY_SENTINEL_WEIGHTS_EMPTY,
} hy_sentinel;

/* A process has up to two copies of a block, as api/fortran/sentinel.h explains. Only addresses matter, so a
 * block ends with the first byte of its last variable, and no program's copy is smaller. */
#define HY_FOREIGN_BLOCK(name, bytes)                 \
  HY_EXPORT HY_CACHE_ALIGNED char(name)[bytes] = {0}; \
  HY_HIDDEN extern char own_##name[bytes] __attribute__((alias(#name)))

typedef struct hy_sentinel_place {
  hy_sentinel sentinel; /* 0 ends the list */
  void *address;
} hy_sentinel_place;
extern const hy_sentinel_place hy_sentinel_places[];

void hy_sentinels_start(void);

/* Below HY_SENTINEL_BOTTOM for any other address. */
static inline uintptr_t hy_sentinel_at(const void *address) {
  return hy_meaning_of((uintptr_t)address)->value;
}

void *hy_sentinel_value(hy_sentinel sentinel);

/* For a buffer, a status, weights or error codes. */
static inline void *hy_foreign_address(void *address) {
  uintptr_t sentinel = hy_sentinel_at(address);
  return HY_LIKELY(sentinel < HY_SENTINEL_BOTTOM) ? address : hy_sentinel_value((hy_sentinel)sentinel);
}

/* What mpi_f08 gets for the address of a detached buffer. */
void *hy_foreign_detached(void *address);

/* The arguments of a spawn, as api/fortran/convert.h takes them. */
char *hy_foreign_arguments(char *text);

static inline bool hy_foreign_has_gaps(const hy_descriptor *descriptor) {
  return !hy_descriptor_is_plain(descriptor, false) && hy_descriptor_has_gaps(descriptor);
}

/* For a section with gaps in a call that takes plain memory. Returns a foreign error code. */
int hy_refuse_gaps(const char *name, const char *call);
