#include "io/posix/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/streams.h"

enum {
  LOCAL_PIECE_BYTES = 128 * 1024, /* stays in the second-level cache */
  REMOTE_PIECE_BYTES = 4 << 20,   /* hides a server's latency */
};

int hy_disk_error(const char *verb, const char *name, int code) {
  static const int classes[][2] = {
      {ENOENT, MPI_ERR_NO_SUCH_FILE}, {EEXIST, MPI_ERR_FILE_EXISTS},  {EACCES, MPI_ERR_ACCESS},
      {EPERM, MPI_ERR_ACCESS},        {EROFS, MPI_ERR_READ_ONLY},     {ENOSPC, MPI_ERR_NO_SPACE},
      {EFBIG, MPI_ERR_NO_SPACE},      {EDQUOT, MPI_ERR_QUOTA},        {ENAMETOOLONG, MPI_ERR_BAD_FILE},
      {ENOTDIR, MPI_ERR_BAD_FILE},    {EISDIR, MPI_ERR_BAD_FILE},     {ELOOP, MPI_ERR_BAD_FILE},
      {EBUSY, MPI_ERR_FILE_IN_USE},   {ETXTBSY, MPI_ERR_FILE_IN_USE}, {ENOMEM, MPI_ERR_NO_MEM},
  };
  int error_class = MPI_ERR_IO;
  for (size_t i = 0; i < HY_LENGTH(classes); i++)
    if (classes[i][0] == code) error_class = classes[i][1];
  char text[128];
  return hy_fail(error_class, "cannot %s \"%s\": %s", verb, name, strerror_r(code, text, sizeof text));
}

int hy_disk_open(hy_disk *disk, int flags, int permissions) {
  /* A mapping needs read access too, where the file grants it. */
  int widened = (flags & O_ACCMODE) == O_WRONLY ? (flags & ~O_ACCMODE) | O_RDWR : flags;
  hy_reserve_standard_streams();
  disk->fd = open(disk->name, widened | O_CLOEXEC, permissions);
  disk->mappable = disk->fd >= 0 && (widened & O_ACCMODE) == O_RDWR;
  if (disk->fd < 0 && errno == EACCES && widened != flags)
    disk->fd = open(disk->name, flags | O_CLOEXEC, permissions);
  struct stat status;
  struct statfs system;
  if (disk->fd < 0 || fstat(disk->fd, &status) != 0 || fstatfs(disk->fd, &system) != 0) return errno;
  static const unsigned local[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                   OVERLAYFS_SUPER_MAGIC};
  for (size_t i = 0; i < HY_LENGTH(local); i++) disk->local |= (unsigned)system.f_type == local[i];
  disk->piece_bytes = disk->local ? LOCAL_PIECE_BYTES : REMOTE_PIECE_BYTES;
  disk->mappable &= disk->local && S_ISREG(status.st_mode);
  disk->locking = system.f_type == NFS_SUPER_MAGIC && (flags & O_ACCMODE) != O_RDONLY;
  return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

int hy_disk_lock(const hy_disk *disk, const hy_region *region, int type) {
  struct flock range = {.l_type = (short)type, .l_whence = SEEK_SET}; /* the whole file */
  if (region->ascending) {
    range.l_start = hy_region_position(region, 0);
    range.l_len = hy_region_position(region, region->bytes - 1) + 1 - range.l_start;
  }
  while (fcntl(disk->fd, F_OFD_SETLKW, &range) != 0)
    if (errno != EINTR) return hy_disk_error("lock", disk->name, errno);
  return MPI_SUCCESS;
}
