/* runtime/job/bytes.h: a growing queue of bytes, for what processes say to each other over descriptors.
 * Ownership: start from a zeroed queue and end with hy_bytes_free. Pointers into it last until it next grows.
 *            Running out of memory ends the job. */
#pragma once
#include <sys/types.h>

#include "runtime/base/compiler.h"

typedef struct hy_bytes {
  char *data; /* data[end] is 0, so the contents can be read as a string */
  size_t start, end, capacity;
} hy_bytes;

static inline size_t hy_bytes_size(const hy_bytes *queue) { return queue->end - queue->start; }
char *hy_bytes_front(const hy_bytes *queue);
void hy_bytes_free(hy_bytes *queue);

void hy_bytes_append(hy_bytes *queue, const void *data, size_t bytes);
HY_PRINTF(2) void hy_bytes_format(hy_bytes *queue, const char *format, ...);
static inline void hy_bytes_consume(hy_bytes *queue, size_t bytes) { queue->start += bytes; }
static inline void hy_bytes_clear(hy_bytes *queue) { queue->start = queue->end; }
/* Removes the first line and returns it without its end, or NULL if no line is complete. */
char *hy_bytes_take_line(hy_bytes *queue);

/* One read or write. Each returns the bytes moved: 0 if the descriptor would block, -1 at its end or failure.
 */
ssize_t hy_bytes_read(hy_bytes *queue, int fd);
ssize_t hy_bytes_write(hy_bytes *queue, int fd);

/* Records, for readers with the same byte order. A short or malformed record sets *damaged. */
void hy_bytes_put_number(hy_bytes *queue, int64_t number);
void hy_bytes_put_text(hy_bytes *queue, const char *text); /* may be NULL */
int64_t hy_bytes_take_number(hy_bytes *queue, int64_t least, int64_t most, bool *damaged);
char *hy_bytes_take_text(hy_bytes *queue, bool *damaged);
