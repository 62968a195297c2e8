/* Linux has no call that scatters data over a file, so the runs are copied into a mapping of it. The kernel
 * makes the copy, with process_vm_readv, because it reports a refused page as EFAULT where a store of ours
 * would raise SIGBUS. */
#include "io/posix/mapped.h"

#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#include "runtime/base/system/pages.h"

bool hy_mapped_write(int fd, int64_t low, int64_t high, const hy_run *runs, int count, const char *packed) {
  int64_t first = low - low % getpagesize();
  char *mapping = mmap(NULL, high - first, PROT_READ | PROT_WRITE, MAP_SHARED, fd, first);
  if (mapping == MAP_FAILED) return false;
  hy_pages_populate(mapping, high - first);
  struct iovec to[HY_MAPPED_RUNS], from = {(void *)packed, 0};
  for (int i = 0; i < count; i++) {
    to[i] = (struct iovec){mapping + (runs[i].displacement - first), runs[i].bytes};
    from.iov_len += runs[i].bytes;
  }
  bool written = process_vm_readv(getpid(), to, count, &from, 1, 0) == (ssize_t)from.iov_len;
  munmap(mapping, high - first);
  return written;
}
