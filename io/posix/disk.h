/* io/posix/disk.h: reads and writes on an open file. A write touches the bytes that it was given and no
 * others, so writers need no agreement. Calls block, and use none of the engine's state. Threads: any. */
#pragma once
#include "io/posix/region.h"

typedef struct hy_disk {
  int fd;
  char *name;    /* for messages */
  bool local;    /* one kernel caches the file, so a mapping of it is coherent byte by byte */
  bool mappable; /* local, and open for reading and writing */
  bool locking;  /* an NFS client writes whole pages back unless the range is locked */
} hy_disk;

/* Records the cause, and returns the class that goes with an errno value. */
HY_COLD int hy_disk_error(const char *verb, const char *name, int code);

/* Returns 0 or an errno value. `disk->name` is set. */
int hy_disk_open(hy_disk *disk, int flags, int permissions);

/* Host memory: packed byte `offset` of a layout, which may be NULL. */
typedef struct hy_host_data {
  char *base;
  const hy_layout *layout;
  int64_t offset;
} hy_host_data;

/* With `atomic`, it holds a lock on the region's span meanwhile. A read stops at the end of the file. */
int hy_disk_read(const hy_disk *disk, const hy_region *region, hy_host_data to, bool atomic, int64_t *moved);
int hy_disk_write(const hy_disk *disk, const hy_region *region, hy_host_data from, bool atomic);

/* Writes those bytes of `data`, an image of the file from `position` on, whose bit is set. Bit i stands for
 * the `unit` bytes from i * unit. */
int hy_disk_write_marked(const hy_disk *disk, int64_t position, const char *data, const uint64_t *marks,
                         int64_t bits, int unit);

/* For read.c and write.c. `type` is F_RDLCK, F_WRLCK or F_UNLCK. */
int hy_disk_lock(const hy_disk *disk, const hy_region *region, int type);

/* A piece between a layout and the kernel stays in the second-level cache. */
enum { HY_DISK_PIECE_BYTES = 256 * 1024 };
