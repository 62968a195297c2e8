/* tools/mpirun/agent/server.h: serves PMI-1 to the ranks. It answers from its own copy of the job's store,
 * and passes what concerns the whole job to the front. */
#pragma once
#include <poll.h>

#include "runtime/job/bytes.h"

typedef struct hy_client {
  int rank;
  int fd;           /* -1 once closed */
  bool initialized; /* and not yet finalized */
  bool idle;        /* it has finalized its sessions, and may open another */
  hy_bytes received, unsent;
} hy_client;

/* Returns the name of a new local socket, through which a process of our user can claim one of these ranks;
 * NULL, with errno, if it cannot be made. */
const char *hy_server_start(hy_client *clients, int count);
/* The entries for poll that watch that socket: filling them, and acting on the result. */
enum { HY_SERVER_WATCHES = 9 };
void hy_server_watch(struct pollfd *entries);
void hy_server_admit(const struct pollfd *entries);

/* Writes and reads once, and answers. Returns whether anything was read. */
bool hy_server_serve(hy_client *client);
void hy_server_reply(hy_client *client, const char *line);
/* Stores the put requests in `lines`, which it overwrites. */
void hy_server_learn(char *lines);
/* What has been stored under the key, or NULL. */
const char *hy_server_value(const char *key);
