/* runtime/diagnosis/where/symbols.h: turns an offset in a program or library into functions, files and lines,
 * with elfutils' libdw. Without that it gives the file and the offset.
 * Ownership: files stay open until hy_symbols_close. Threads: one at a time. */
#pragma once
#include "runtime/job/bytes.h"

/* Appends lines such as "solve at grid.c:12", each after `prefix`: one for each inlined call, and one for the
 * function. Returns whether that is the program's main. */
bool hy_symbols_put(hy_bytes *out, const char *prefix, const char *path, uint64_t offset);
void hy_symbols_close(void);
