/* coll/stream/area.h: blocks of pinned or device memory, of any size, for work in the program's streams.
 * Ownership: an area is on one list, which owns it. Pinned memory is kept for reuse until the process ends.
 * Threads:   the caller holds the process lock. */
#pragma once
#include "runtime/memory/memory.h"

typedef enum hy_area_kind { HY_AREA_PINNED, HY_AREA_DEVICE } hy_area_kind;

/* Adds an area to `list`: one of `spares`, which may be NULL, or else a new one. It is uninitialised, and
 * aligned to 16 bytes. Peers can map one in device memory. */
int hy_area_acquire(hy_link *list, hy_link *spares, hy_area_kind kind, int device, int64_t bytes,
                    hy_span *out);
void hy_areas_move(hy_link *to, hy_link *from);
void hy_areas_release(hy_link *list);
