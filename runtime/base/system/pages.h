/* runtime/base/system/pages.h: advice to the kernel about pages. */
#pragma once
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_WRITE /* before glibc 2.35 */
#define MADV_POPULATE_WRITE 23
#endif

/* Maps the pages in one call, which costs less than a fault for each. Linux before 5.14 ignores it. */
static inline void hy_pages_populate(void *address, size_t bytes) {
  size_t before = (uintptr_t)address % getpagesize();
  madvise((char *)address - before, before + bytes, MADV_POPULATE_WRITE);
}
