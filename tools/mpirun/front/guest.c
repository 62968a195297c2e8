#include "tools/mpirun/front/guest.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tools/mpirun/front/services.h"
#include "tools/mpirun/process.h"

static struct {
  int fd;
  pid_t pid;
  hy_bytes received;
} guest = {.fd = -1};

/* glibc has closefrom only from 2.34 on. */
static void close_inherited(void) {
  DIR *list = opendir("/proc/self/fd");
  if (list == NULL) return;
  for (const struct dirent *entry; (entry = readdir(list)) != NULL;) {
    int fd = (int)strtol(entry->d_name, NULL, 10);
    if (fd > STDERR_FILENO && fd != dirfd(list)) close(fd);
  }
  closedir(list);
}

/* The guest's other descriptors, such as its listening sockets, must not live on in us and in the ranks. */
void hy_guest_admit(void) {
  close_inherited();
  guest.fd = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  guest.pid = getppid();
  close(STDIN_FILENO);
  open("/dev/null", O_RDONLY);
}

int hy_guest_socket(void) { return guest.fd; }

void hy_guest_reply(const char *line) { dprintf(guest.fd, "%s\n", line); }

void hy_guest_serve(void) {
  bool gone =
      hy_bytes_read(&guest.received, guest.fd) < 0 || hy_bytes_size(&guest.received) > HY_WIRE_MAX_LINE;
  for (char *line = NULL; !gone && (line = hy_bytes_take_line(&guest.received)) != NULL;) {
    hy_wire_message request;
    hy_wire_split(line, &request);
    if (hy_wire_is(&request, "finalize")) {
      hy_guest_reply("cmd=finalize_ack rc=0");
      hy_process_close(&guest.fd);
    } else {
      gone = !hy_services_serve((hy_caller){NULL, 0}, &request);
    }
  }
  if (!gone) return;
  hy_process_close(&guest.fd);
  if (hy_front.runs != NULL)
    hy_front_fail(1, SIGTERM, "the spawning process ended without calling MPI_Finalize");
}

/* It gets a second to act on the first signal. Its socket closes when it is gone. */
void hy_guest_end(void) {
  if (guest.fd < 0 || getppid() != guest.pid) return;
  kill(guest.pid, SIGTERM);
  if (poll(&(struct pollfd){guest.fd, POLLRDHUP, 0}, 1, 1000) == 0 && getppid() == guest.pid)
    kill(guest.pid, SIGKILL);
}
