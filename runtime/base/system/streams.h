/* runtime/base/system/streams.h: keeps our descriptors off the numbers of closed standard streams.
 * Threads: any. */
#pragma once

/* Puts a placeholder on each of descriptors 0, 1 and 2 that is closed. Reads and writes fail on it as they
 * did before, and exec closes it. It stays, because UCX and PMIx open descriptors on their own threads.
 * Call it before anything that opens a lasting descriptor. */
void hy_reserve_standard_streams(void);
