#include "transports/shm/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/pages.h"
#include "transports/shm/host.h"

/* Small enough that a stream of signals cannot keep undoing the work. */
enum { BACKING_STEP_BYTES = 1 << 20 };

/* A spare range is one word: its first page, and below that its number of pages. */
enum { LENGTH_BITS = 28, LENGTHS_PER_DOUBLING = 8 };

/* What a segment takes of the file. Few lengths occur, so that a spare range soon fits another segment, and a
 * key always stands for the same length. */
static size_t room_for(size_t bytes) {
  int64_t unit = getpagesize();
  while ((int64_t)bytes / unit >= (int64_t)2 * LENGTHS_PER_DOUBLING) unit *= 2;
  return hy_round_up(hy_max((int64_t)bytes, 1), unit);
}

static void discard(uint64_t key, size_t bytes) {
  fallocate(hy_shm_host.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)key, (off_t)room_for(bytes));
}

/* Returns the range's pages to the system. Its key is lost if it fits no word. */
static void give_back(uint64_t key, size_t bytes) {
  uint64_t first = key / getpagesize(), pages = room_for(bytes) / getpagesize();
  discard(key, bytes);
  for (int i = 0; i < HY_SHM_SPARES && pages >> LENGTH_BITS == 0 && first >> (64 - LENGTH_BITS) == 0; i++)
    /* Releases the old segment's use to take_range. */
    if (__atomic_compare_exchange_n(&hy_shm_host.spares[i], &(uint64_t){0}, first << LENGTH_BITS | pages,
                                    false, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
      return;
}

/* Returns the key of a free range that ends by `limit`, or 0. */
static uint64_t take_range(size_t bytes, uint64_t limit) {
  uint64_t pages = room_for(bytes) / getpagesize();
  for (uint64_t *word = hy_shm_host.spares; word < hy_shm_host.spares + HY_SHM_SPARES; word++) {
    uint64_t spare = __atomic_load_n(word, __ATOMIC_RELAXED);
    if (spare % (1 << LENGTH_BITS) == pages &&
        __atomic_compare_exchange_n(word, &spare, 0, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED))
      return (spare >> LENGTH_BITS) * getpagesize();
  }
  uint64_t taken = __atomic_load_n(hy_shm_host.next_key, __ATOMIC_RELAXED);
  while (hy_shm_host.first_key + taken + room_for(bytes) <= limit)
    if (__atomic_compare_exchange_n(hy_shm_host.next_key, &taken, taken + room_for(bytes), true,
                                    __ATOMIC_RELAXED, __ATOMIC_RELAXED))
      return hy_shm_host.first_key + taken;
  return 0;
}

static int back(uint64_t key, size_t bytes) {
  for (size_t done = 0; done < bytes; done += BACKING_STEP_BYTES) {
    off_t step = hy_min((int64_t)(bytes - done), BACKING_STEP_BYTES);
    if (TEMP_FAILURE_RETRY(fallocate(hy_shm_host.fd, 0, (off_t)(key + done), step)) != 0)
      return hy_fail(MPI_ERR_NO_MEM, "cannot get %zu bytes of shared memory: %s", bytes, strerror(errno));
  }
  return MPI_SUCCESS;
}

static bool overcommit_is_strict;
static uint64_t host_bytes = UINT64_MAX;

static void read_memory_policy(void) {
  char mode = '0';
  int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
  overcommit_is_strict = fd >= 0 && read(fd, &mode, 1) == 1 && mode == '2';
  if (fd >= 0) close(fd);
  struct sysinfo host;
  if (sysinfo(&host) == 0) host_bytes = ((uint64_t)host.totalram + host.totalswap) * host.mem_unit;
}

/* The segment must end within that fraction of the limit on file size. */
static int create(size_t bytes, bool backed, int limit_divisor, hy_segment *out) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_memory_policy);
  /* The kernel refuses so much private memory. For a file it would try, and kill a process. */
  if (bytes > host_bytes)
    return hy_fail(MPI_ERR_NO_MEM, "%zu bytes of shared memory are more than this host has", bytes);

  struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_FSIZE, &limit);
  uint64_t key = take_range(bytes, limit.rlim_cur / limit_divisor);
  if (key == 0) return hy_fail(MPI_ERR_NO_MEM, "shared memory would pass the limit on file size (ulimit -f)");
  int err = hy_shm_host_extend(key + room_for(bytes));
  if (err == MPI_SUCCESS && (backed || overcommit_is_strict)) err = back(key, bytes);
  if (err == MPI_SUCCESS) err = hy_segment_map(key, bytes, out);
  if (err != MPI_SUCCESS) give_back(key, bytes);
  return err;
}

int hy_segment_create(size_t bytes, bool backed, hy_segment *out) { return create(bytes, backed, 1, out); }

bool hy_segment_try_create(size_t bytes, hy_segment *out) {
  return create(bytes, false, 2, out) == MPI_SUCCESS;
}

int hy_segment_map(uint64_t key, size_t bytes, hy_segment *out) {
  void *address = mmap(NULL, room_for(bytes), PROT_READ | PROT_WRITE, MAP_SHARED, hy_shm_host.fd, (off_t)key);
  if (address == MAP_FAILED)
    return hy_fail(MPI_ERR_NO_MEM, "cannot map %zu bytes of shared memory: %s", bytes, strerror(errno));
  *out = (hy_segment){key, bytes, address};
  return MPI_SUCCESS;
}

char *hy_segment_share(const hy_peer *peer, uint64_t *key, size_t bytes) {
  hy_segment segment;
  int err = *key == 0 ? hy_segment_create(bytes, false, &segment) : hy_segment_map(*key, bytes, &segment);
  if (err != MPI_SUCCESS) {
    char cause[MPI_MAX_ERROR_STRING];
    hy_error_cause(err, cause, sizeof cause);
    hy_fatal("cannot reach rank %d through shared memory (check ulimit -v and ulimit -f): %s",
             peer->world_rank, cause);
  }
  if (*key == 0) *key = segment.key;
  return segment.address;
}

void hy_segment_populate(void *address, size_t bytes) { hy_pages_populate(address, bytes); }

void hy_segment_unmap(const hy_segment *segment) { munmap(segment->address, room_for(segment->bytes)); }

void hy_segment_destroy(const hy_segment *segment) {
  hy_segment_unmap(segment);
  give_back(segment->key, segment->bytes);
}

/* Holes in the file stay untouched pages. */
static bool read_touched_pages(const hy_segment *segment) {
  off_t start = (off_t)segment->key, end = start + (off_t)segment->bytes;
  for (off_t at = start, hole = start; at < end;) {
    if (at >= hole) {
      at = lseek(hy_shm_host.fd, at, SEEK_DATA);
      if (at < 0 || at >= end) return at >= 0 || errno == ENXIO;
      hole = hy_min(lseek(hy_shm_host.fd, at, SEEK_HOLE), end);
      if (hole < 0) return false;
      continue;
    }
    ssize_t got =
        TEMP_FAILURE_RETRY(pread(hy_shm_host.fd, (char *)segment->address + (at - start), hole - at, at));
    if (got <= 0) return false;
    at += got;
  }
  return true;
}

bool hy_segment_make_private(hy_segment *segment, bool keep_data) {
  size_t room = room_for(segment->bytes);
  if (mmap(segment->address, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) ==
          MAP_FAILED ||
      (keep_data && !read_touched_pages(segment)))
    return false;
  *segment = (hy_segment){0, room, segment->address};
  return true;
}
