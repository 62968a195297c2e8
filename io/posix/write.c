/* Writes runs. Reading the gaps between short runs and writing them back would overwrite other writers. So
 * the kernel scatters a batch of them into a mapping of the file, where a full disk is an error and not a
 * signal. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "io/posix/disk.h"
#include "runtime/base/error.h"

enum {
  NEAR_BYTES = 1024, /* runs that start closer than this cost less in page faults than in calls */
  FEWEST_RUNS = 32,  /* to repay a mapping */
  BATCH_BYTES = 64 * 1024,
  MAPPING_BYTES = 4 << 20, /* holds a batch from anywhere in its first half */
};

typedef struct batch {
  int count;
  int64_t bytes;
  int64_t positions[IOV_MAX];
  struct iovec runs[IOV_MAX];
  char data[BATCH_BYTES];
} batch;

typedef struct writer {
  const hy_disk *disk;
  batch *waiting; /* made on first need */
  bool scattering;
  char *mapping;
  int64_t mapped_from;
} writer;

static int write_fully(const hy_disk *disk, int64_t position, const char *data, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    ssize_t put = pwrite(disk->fd, data + done, bytes - done, position + done);
    if (put == 0 || (put < 0 && errno != EINTR))
      return hy_disk_error("write", disk->name, put == 0 ? ENOSPC : errno);
    done += hy_max(put, 0);
  }
  return MPI_SUCCESS;
}

/* Writes all runs but the last, which has already made the file long enough. */
static bool scatter(writer *w, batch *b) {
  int64_t from = b->positions[0] - b->positions[0] % (MAPPING_BYTES / 2);
  if (w->mapping == NULL || w->mapped_from != from) {
    if (w->mapping != NULL) munmap(w->mapping, MAPPING_BYTES);
    void *mapping = mmap(NULL, MAPPING_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, w->disk->fd, from);
    w->mapping = mapping == MAP_FAILED ? NULL : mapping;
    w->mapped_from = from;
    if (w->mapping == NULL) return false;
  }
  for (int i = 0; i < b->count; i++) b->runs[i].iov_base = w->mapping + (b->positions[i] - from);
  struct iovec packed = {b->data, b->bytes - b->runs[b->count - 1].iov_len};
  return process_vm_readv(getpid(), b->runs, b->count - 1, &packed, 1, 0) == (ssize_t)packed.iov_len;
}

static int flush(writer *w) {
  batch *b = w->waiting;
  if (b == NULL || b->count == 0) return MPI_SUCCESS;
  int last = b->count - 1;
  int64_t last_bytes = (int64_t)b->runs[last].iov_len;
  int err = write_fully(w->disk, b->positions[last], b->data + b->bytes - last_bytes, last_bytes);
  bool worthwhile = err == MPI_SUCCESS && b->count >= FEWEST_RUNS;
  /* After a refusal, plain writes either work or name the cause. */
  if (worthwhile) w->scattering = scatter(w, b);
  const char *data = b->data;
  for (int i = 0; i < last && err == MPI_SUCCESS && !(worthwhile && w->scattering);
       data += b->runs[i++].iov_len)
    err = write_fully(w->disk, b->positions[i], data, (int64_t)b->runs[i].iov_len);
  b->count = 0;
  b->bytes = 0;
  return err;
}

/* Runs come in ascending order while `scattering` is set. */
static int add_run(writer *w, int64_t position, const char *data, int64_t bytes) {
  if (!w->scattering || bytes > NEAR_BYTES) return write_fully(w->disk, position, data, bytes);
  batch *b = w->waiting;
  if (b == NULL) {
    b = w->waiting = malloc(sizeof *b);
    if (b == NULL) return hy_fail_memory("a file write");
    b->count = 0;
    b->bytes = 0;
  }
  bool fits = b->count < IOV_MAX && b->bytes + bytes <= BATCH_BYTES;
  int err = fits && (b->count == 0 || position - b->positions[0] <= (b->count + FEWEST_RUNS) * NEAR_BYTES)
                ? MPI_SUCCESS
                : flush(w);
  memcpy(b->data + b->bytes, data, bytes);
  b->positions[b->count] = position;
  b->runs[b->count++].iov_len = bytes;
  b->bytes += bytes;
  return err;
}

static int finish(writer *w, const hy_region *locked, int err) {
  if (err == MPI_SUCCESS) err = flush(w);
  if (w->mapping != NULL) munmap(w->mapping, MAPPING_BYTES);
  free(w->waiting);
  int unlocked = locked != NULL ? hy_disk_lock(w->disk, locked, F_UNLCK) : MPI_SUCCESS;
  return err != MPI_SUCCESS ? err : unlocked;
}

static int add_region(writer *w, hy_region region, const char *packed) {
  hy_cursor cursor = hy_cursor_over(region.layout, region.offset, region.bytes);
  int err = MPI_SUCCESS;
  for (hy_run run; err == MPI_SUCCESS && hy_cursor_next(&cursor, &run); packed += run.bytes)
    err = add_run(w, region.origin + run.displacement, packed, run.bytes);
  return err;
}

static int add_in_pieces(writer *w, const hy_region *region, hy_host_data from) {
  int64_t most = hy_min(region->bytes, w->disk->piece_bytes);
  char *buffer = malloc(most + HY_DISK_PAGE_BYTES);
  int err = buffer == NULL ? hy_fail_memory("a file write") : MPI_SUCCESS;
  for (int64_t done = 0; done < region->bytes && err == MPI_SUCCESS; done += most) {
    hy_region part = hy_region_part(region, done, hy_min(region->bytes - done, most));
    char *piece = hy_disk_align(buffer, hy_region_position(&part, 0));
    hy_layout_pack(piece, from.base, from.layout, from.offset + done, part.bytes);
    err = add_region(w, part, piece);
  }
  free(buffer);
  return err;
}

int hy_disk_write(const hy_disk *disk, const hy_region *region, hy_host_data from, bool atomic) {
  writer w = {.disk = disk, .scattering = disk->mappable && region->layout != NULL && region->ascending};
  bool locked = atomic || disk->locking;
  int err = locked ? hy_disk_lock(disk, region, F_WRLCK) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  bool direct = from.layout == NULL &&
                !(disk->local && hy_disk_copy_crawls(hy_region_position(region, 0),
                                                     (uintptr_t)from.base + from.offset, region->bytes));
  err = direct ? add_region(&w, *region, from.base + from.offset) : add_in_pieces(&w, region, from);
  return finish(&w, locked ? region : NULL, err);
}

/* The first bit from `bit` on that is set, or with `flip` all ones, clear. */
static int64_t next_bit(const uint64_t *marks, int64_t bit, int64_t bits, uint64_t flip) {
  for (; bit < bits; bit += 64 - bit % 64) {
    uint64_t word = (marks[bit / 64] ^ flip) >> bit % 64;
    if (word != 0) return hy_min(bit + __builtin_ctzll(word), bits);
  }
  return bits;
}

int hy_disk_write_marked(const hy_disk *disk, int64_t position, const char *data, const uint64_t *marks,
                         int64_t bits, int unit) {
  writer w = {.disk = disk, .scattering = disk->mappable};
  hy_region span = {NULL, position, 0, bits * unit, true};
  int err = disk->locking ? hy_disk_lock(disk, &span, F_WRLCK) : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  for (int64_t bit = next_bit(marks, 0, bits, 0); bit < bits && err == MPI_SUCCESS;) {
    int64_t end = next_bit(marks, bit, bits, UINT64_MAX);
    err = add_run(&w, position + bit * unit, data + bit * unit, (end - bit) * unit);
    bit = next_bit(marks, end, bits, 0);
  }
  return finish(&w, disk->locking ? &span : NULL, err);
}
