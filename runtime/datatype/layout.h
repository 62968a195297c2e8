/* runtime/datatype/layout.h: where a datatype's bytes lie, as one flat block without pointers. A layout can
 * be copied to a GPU or to another process and used there. Elements repeat without end, `extent` apart. An
 * offset counts packed bytes from the first element's first byte, and may be any byte. A NULL layout stands
 * for contiguous bytes. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

typedef struct hy_layout hy_layout;

/* The size of the block that holds the layout. */
size_t hy_layout_bytes(const hy_layout *layout);

/* These three work on host memory. */
void hy_layout_pack(void *packed, const void *base, const hy_layout *layout, int64_t offset, int64_t bytes);
void hy_layout_unpack(void *base, const hy_layout *layout, int64_t offset, const void *packed, int64_t bytes);
void hy_layout_copy(void *to, const hy_layout *to_layout, int64_t to_offset, const void *from,
                    const hy_layout *from_layout, int64_t from_offset, int64_t bytes);
