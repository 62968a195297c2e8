/* io/posix/disk.h: reads and writes on an open file. A write touches the bytes that it was given and no
 * others, so writers need no agreement. Calls block, and use none of the engine's state.
 * Threads: any. */
#pragma once
#include "io/posix/region.h"

typedef struct hy_disk {
  int fd;
  char *name;          /* for messages */
  bool local;          /* one kernel caches the file, so a mapping of it is coherent byte by byte */
  bool mappable;       /* local, and open for reading and writing */
  bool locking;        /* an NFS client writes whole pages back unless the range is locked */
  int64_t piece_bytes; /* of a buffer between a layout and the kernel */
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

/* A copy of a part of the file, of which only the marked bytes count. Bit i stands for the `unit` bytes from
 * i * unit. The last bit is set, and the rest of its word is clear. */
typedef struct hy_marked_image {
  char *data;
  const uint64_t *marks;
  int64_t bits;
  int unit;
} hy_marked_image;
/* Packs the marked bytes in place, so the image is spoilt afterwards. */
int hy_disk_write_marked(const hy_disk *disk, int64_t position, const hy_marked_image *image);

/* For read.c and write.c. `type` is F_RDLCK, F_WRLCK or F_UNLCK. */
int hy_disk_lock(const hy_disk *disk, const hy_region *region, int type);

enum { HY_DISK_PAGE_BYTES = 4096 };

/* The kernel copies fastest between equal offsets in a page. This finds the place for a file position in a
 * buffer that has a page to spare. */
static inline char *hy_disk_align(char *buffer, int64_t position) {
  return buffer + ((uintptr_t)position - (uintptr_t)buffer) % HY_DISK_PAGE_BYTES;
}
