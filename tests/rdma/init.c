/* The guest's first process (see guest.py). It loads the kernel modules, mounts the host's /usr, runs /start
 * with the shell from there, and powers off. */
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void) {
  glob_t modules = {0};
  glob("/modules/*", 0, NULL, &modules);
  for (size_t i = 0; i < modules.gl_pathc; i++) {
    int fd = open(modules.gl_pathv[i], O_RDONLY | O_CLOEXEC);
    if (syscall(SYS_finit_module, fd, "", 0) != 0) perror(modules.gl_pathv[i]);
    close(fd);
  }
  if (mount("share0", "/usr", "9p", MS_RDONLY, "trans=virtio,cache=loose,msize=262144") != 0)
    perror("/usr");
  else if (system("/usr/bin/sh /start") != 0)
    puts("the guest's script failed");
  fflush(stdout);
  return reboot(RB_POWER_OFF);
}
