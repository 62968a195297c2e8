/* tools/mpirun/agent/server.h: serves PMI-1 to the ranks. It answers from its own copy of the job's store,
 * and passes what concerns the whole job to the front. */
#pragma once
#include "runtime/job/bytes.h"

typedef struct hy_client {
  int rank;
  int fd; /* -1 once closed */
  hy_bytes received, unsent;
} hy_client;

void hy_server_start(void);
/* Writes and reads once, and answers. Returns whether anything was read. */
bool hy_server_serve(hy_client *client);
void hy_server_reply(hy_client *client, const char *line);
/* Stores the put requests in `lines`, which it overwrites. */
void hy_server_learn(char *lines);
