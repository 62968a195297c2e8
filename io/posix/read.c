/* Reads a region. Short runs that lie close together are read in one piece, gaps and all. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "io/posix/disk.h"
#include "runtime/base/error.h"

/* A system call costs about as much as copying this much from the page cache. */
enum { CALL_BYTES = 4096 };

typedef struct reader {
  const hy_disk *disk;
  hy_region left;
  hy_host_data to; /* advances */
  char *buffer;    /* for a piece; made on first need */
  bool ended;
} reader;

/* Shortens *bytes at the end of the file. */
static int read_fully(reader *r, char *to, int64_t position, int64_t *bytes) {
  for (int64_t done = 0; done < *bytes;) {
    ssize_t got = pread(r->disk->fd, to + done, *bytes - done, position + done);
    if (got < 0 && errno != EINTR) return hy_disk_error("read", r->disk->name, errno);
    if (got == 0) {
      r->ended = true;
      *bytes = done;
    }
    done += hy_max(got, 0);
  }
  return MPI_SUCCESS;
}

static void advance(reader *r, int64_t bytes) {
  r->left = hy_region_rest(&r->left, bytes);
  r->to.offset += bytes;
}

static int read_piece(reader *r, int64_t position, int64_t *bytes, char **piece) {
  if (r->buffer == NULL) r->buffer = malloc(r->disk->piece_bytes + HY_DISK_PAGE_BYTES);
  if (r->buffer == NULL) return hy_fail_memory("a file read");
  *piece = hy_disk_align(r->buffer, position);
  return read_fully(r, *piece, position, bytes);
}

static int read_run(reader *r, int64_t position, int64_t bytes) {
  if (r->to.layout == NULL) {
    int err = read_fully(r, r->to.base + r->to.offset, position, &bytes);
    if (err == MPI_SUCCESS) advance(r, bytes);
    return err;
  }
  for (int64_t done = 0, step = 0; done < bytes && !r->ended; done += step) {
    char *piece = NULL;
    step = hy_min(bytes - done, r->disk->piece_bytes);
    int err = read_piece(r, position + done, &step, &piece);
    if (err != MPI_SUCCESS) return err;
    hy_layout_unpack(r->to.base, r->to.layout, r->to.offset, piece, step);
    advance(r, step);
  }
  return MPI_SUCCESS;
}

static int read_runs(reader *r, int64_t bytes) {
  hy_cursor cursor = hy_cursor_over(r->left.layout, r->left.offset, bytes);
  int err = MPI_SUCCESS;
  for (hy_run run; err == MPI_SUCCESS && !r->ended && hy_cursor_next(&cursor, &run);)
    err = read_run(r, r->left.origin + run.displacement, run.bytes);
  return err;
}

/* Reads the runs that start within one piece of the file. */
static int read_near_runs(reader *r) {
  hy_run first = hy_region_first_run(&r->left);
  int64_t low = first.displacement;
  if (first.bytes >= r->disk->piece_bytes / 16) return read_run(r, low, first.bytes);
  hy_region near = hy_region_part(&r->left, 0, hy_min(r->left.bytes, r->disk->piece_bytes));
  near.bytes = hy_region_before(&near, low + r->disk->piece_bytes);
  int64_t span = hy_region_position(&near, near.bytes - 1) + 1 - low;
  if (r->disk->local && span > hy_region_runs(&near) * CALL_BYTES) return read_runs(r, near.bytes);
  char *piece = NULL;
  int err = read_piece(r, low, &span, &piece);
  if (err != MPI_SUCCESS) return err;
  if (r->ended) near.bytes = hy_region_before(&near, low + span);
  hy_layout_copy(r->to.base, r->to.layout, r->to.offset, piece + (near.origin - low), near.layout,
                 near.offset, near.bytes);
  advance(r, near.bytes);
  return MPI_SUCCESS;
}

int hy_disk_read(const hy_disk *disk, const hy_region *region, hy_host_data to, bool atomic, int64_t *moved) {
  reader r = {disk, *region, to, NULL, false};
  bool locked = atomic || disk->locking, sieving = region->layout != NULL && region->ascending;
  int err = locked ? hy_disk_lock(disk, region, F_RDLCK) : MPI_SUCCESS;
  while (err == MPI_SUCCESS && r.left.bytes > 0 && !r.ended)
    err = sieving ? read_near_runs(&r) : read_runs(&r, r.left.bytes);
  int unlocked = locked ? hy_disk_lock(disk, region, F_UNLCK) : MPI_SUCCESS;
  free(r.buffer);
  *moved = region->bytes - r.left.bytes;
  return err != MPI_SUCCESS ? err : unlocked;
}
