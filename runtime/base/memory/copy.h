/* runtime/base/memory/copy.h: memcpy for message data. Short copies need no call, and long ones keep their
 * speed wherever the two buffers lie. Threads: any. */
#pragma once
#include "runtime/base/compiler.h"

/* For over 2048 bytes. */
void hy_copy_long(void *to, const void *from, size_t bytes);

/* The buffers must not overlap. Either may be NULL if `bytes` is 0. */
static inline void hy_copy_bytes(void *to, const void *from, size_t bytes) {
  char *out = (char *)to;
  const char *in = (const char *)from;
  if (bytes - 8 <= 8) {
    __builtin_memcpy(out, in, 8);
    __builtin_memcpy(out + bytes - 8, in + bytes - 8, 8);
  } else if (bytes > 2048) {
    hy_copy_long(to, from, bytes);
  } else if (bytes > 0) {
    __builtin_memcpy(to, from, bytes);
  }
}
