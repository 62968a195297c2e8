#include "runtime/base/system/streams.h"

#include <fcntl.h>
#include <unistd.h>

void hy_reserve_standard_streams(void) {
  int fd = -1;
  do fd = open("/dev/null", O_PATH | O_CLOEXEC);
  while (fd >= 0 && fd <= STDERR_FILENO);
  if (fd >= 0) close(fd);
}
