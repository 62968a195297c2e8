/* transports/shm/handover.h: passes a file descriptor to other processes of the same user and job.
 * The socket has an abstract name, so nothing is left in the file system. */
#pragma once
#include <stdint.h>

/* What a process needs to fetch the descriptor. It travels through the launcher. */
typedef struct hy_handover_ticket {
  uint64_t name;
  uint64_t secret[2];
} hy_handover_ticket;

typedef struct hy_handover {
  hy_handover_ticket ticket;
  int listener;
} hy_handover;

int hy_handover_open(hy_handover *out);
/* Returns once `count` holders of the ticket have been served, and closes the socket. */
int hy_handover_serve(hy_handover *handover, int fd, int count);
int hy_handover_fetch(const hy_handover_ticket *ticket, int *fd);
