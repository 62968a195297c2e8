/* Writes a region, run by run. Reading the gaps between short runs and writing them back would overwrite
 * other writers. So short runs that lie close together are copied into a mapping of the file. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/posix/disk.h"
#include "io/posix/mapped.h"
#include "runtime/base/error.h"

enum {
  NEAR_BYTES = 4096, /* runs that start closer than this cost less in mapped pages than in calls */
  FEWEST_RUNS = 32,  /* fewer do not repay the cost of a mapping */
};

static int write_fully(const hy_disk *disk, int64_t position, const char *data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t put = pwrite(disk->fd, data + done, bytes - done, position + done);
    if (put == 0 || (put < 0 && errno != EINTR))
      return hy_disk_error("write", disk->name, put == 0 ? ENOSPC : errno);
    done += hy_max(put, 0);
  }
  return MPI_SUCCESS;
}

/* Runs that are about to be written, whose data lies packed. */
typedef struct batch {
  const hy_disk *disk;
  const char *packed;
  int64_t bytes, low, high;
  int64_t last_index; /* in `packed`, of the byte that goes to high - 1 */
  int count;
  hy_run runs[HY_MAPPED_RUNS];
} batch;

static void open_batch(batch *b, const hy_disk *disk, const char *packed) {
  b->disk = disk;
  b->packed = packed;
  b->bytes = b->high = b->last_index = b->count = 0;
  b->low = INT64_MAX;
}

/* The last byte goes first, to make the file long enough. */
static bool write_mapped(const batch *b) {
  return b->disk->mappable && b->count >= FEWEST_RUNS && b->high - b->low <= (int64_t)b->count * NEAR_BYTES &&
         pwrite(b->disk->fd, b->packed + b->last_index, 1, b->high - 1) == 1 &&
         hy_mapped_write(b->disk->fd, b->low, b->high, b->runs, b->count, b->packed);
}

/* Where the mapping fails, plain writes either work or name the cause. */
static int write_batch(batch *b) {
  int err = MPI_SUCCESS;
  const char *data = b->packed;
  bool written = write_mapped(b);
  for (int i = 0; i < b->count && !written && err == MPI_SUCCESS; data += b->runs[i++].bytes)
    err = write_fully(b->disk, b->runs[i].displacement, data, b->runs[i].bytes);
  open_batch(b, b->disk, b->packed + b->bytes);
  return err;
}

static int add_run(batch *b, int64_t position, int64_t bytes) {
  b->runs[b->count++] = (hy_run){position, bytes};
  b->bytes += bytes;
  b->low = hy_min(b->low, position);
  if (position + bytes >= b->high) {
    b->high = position + bytes;
    b->last_index = b->bytes - 1;
  }
  return b->count == HY_MAPPED_RUNS ? write_batch(b) : MPI_SUCCESS;
}

static int write_runs(const hy_disk *disk, const hy_region *region, const char *packed) {
  batch b;
  open_batch(&b, disk, packed);
  hy_cursor cursor = hy_cursor_over(region->layout, region->offset, region->bytes);
  int err = MPI_SUCCESS;
  for (hy_run run; err == MPI_SUCCESS && hy_cursor_next(&cursor, &run);)
    err = add_run(&b, region->origin + run.displacement, run.bytes);
  return err == MPI_SUCCESS ? write_batch(&b) : err;
}

static int write_in_pieces(const hy_disk *disk, const hy_region *region, hy_host_data from) {
  int64_t most = hy_min(region->bytes, disk->piece_bytes);
  char *buffer = malloc(most + HY_DISK_PAGE_BYTES);
  int err = buffer == NULL ? hy_fail_memory("a file write") : MPI_SUCCESS;
  for (int64_t done = 0; done < region->bytes && err == MPI_SUCCESS; done += most) {
    hy_region part = hy_region_part(region, done, hy_min(region->bytes - done, most));
    char *piece = hy_disk_align(buffer, hy_region_position(&part, 0));
    hy_layout_pack(piece, from.base, from.layout, from.offset + done, part.bytes);
    err = write_runs(disk, &part, piece);
  }
  free(buffer);
  return err;
}

static int write_region(const hy_disk *disk, const hy_region *region, hy_host_data from) {
  return from.layout == NULL ? write_runs(disk, region, from.base + from.offset)
                             : write_in_pieces(disk, region, from);
}

static int unlock(const hy_disk *disk, const hy_region *region, int err) {
  int unlocked = hy_disk_lock(disk, region, F_UNLCK);
  return err != MPI_SUCCESS ? err : unlocked;
}

int hy_disk_write(const hy_disk *disk, const hy_region *region, hy_host_data from, bool atomic) {
  bool locked = atomic || disk->locking;
  int err = locked ? hy_disk_lock(disk, region, F_WRLCK) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  err = write_region(disk, region, from);
  return locked ? unlock(disk, region, err) : err;
}

/* The first bit from `bit` on that is set, or with `flip` all ones, clear. */
static int64_t next_bit(const hy_marked_image *image, int64_t bit, uint64_t flip) {
  for (; bit < image->bits; bit += 64 - bit % 64) {
    uint64_t word = (image->marks[bit / 64] ^ flip) >> bit % 64;
    if (word != 0) return hy_min(bit + __builtin_ctzll(word), image->bits);
  }
  return image->bits;
}

/* Finds the first run from *bit on, and moves *bit past it. */
static bool next_run(const hy_marked_image *image, int64_t *bit, hy_run *run) {
  int64_t start = next_bit(image, *bit, 0);
  *bit = next_bit(image, start, UINT64_MAX);
  *run = (hy_run){start * image->unit, (*bit - start) * image->unit};
  return run->bytes > 0;
}

int hy_disk_write_marked(const hy_disk *disk, int64_t position, const hy_marked_image *image) {
  hy_region span = {NULL, position, 0, image->bits * image->unit, true};
  int err = disk->locking ? hy_disk_lock(disk, &span, F_WRLCK) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  batch b;
  open_batch(&b, disk, image->data);
  hy_run run;
  for (int64_t bit = 0; err == MPI_SUCCESS && next_run(image, &bit, &run);) {
    char *packed_end = image->data + (b.packed - image->data) + b.bytes;
    if (packed_end != image->data + run.displacement)
      memmove(packed_end, image->data + run.displacement, run.bytes);
    err = add_run(&b, position + run.displacement, run.bytes);
  }
  if (err == MPI_SUCCESS) err = write_batch(&b);
  return disk->locking ? unlock(disk, &span, err) : err;
}
