#include "tools/mpirun/agent/server.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime/job/pmi/wire.h"
#include "runtime/job/store.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/process.h"

enum { CALLERS = HY_SERVER_WATCHES - 1 };

static hy_store store;
static struct {
  int fd;
  hy_client *clients;
  int count;
  hy_client callers[CALLERS]; /* connected, and yet to name their rank */
} door = {.fd = -1};

const char *hy_server_start(hy_client *clients, int count) {
  hy_bytes mapping = {0};
  hy_wire_format_mapping(&mapping, hy_agent.plan.host_of, hy_agent.plan.size);
  hy_store_set(&store, "PMI_process_mapping", hy_bytes_front(&mapping));
  hy_bytes_free(&mapping);

  door.clients = clients;
  door.count = count;
  for (int i = 0; i < CALLERS; i++) door.callers[i].fd = -1;
  const char *name = hy_arena_format(&hy_agent.arena, "%s-%d", hy_agent.plan.name, clients[0].rank);
  struct sockaddr_un address;
  socklen_t bytes = hy_wire_address(name, &address);
  door.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  return bind(door.fd, (struct sockaddr *)&address, bytes) == 0 && listen(door.fd, SOMAXCONN) == 0 ? name
                                                                                                   : NULL;
}

void hy_server_watch(struct pollfd *entries) {
  entries[CALLERS] = (struct pollfd){-1, POLLIN, 0};
  for (int i = 0; i < CALLERS; i++) {
    entries[i] = (struct pollfd){door.callers[i].fd, POLLIN, 0};
    if (door.callers[i].fd < 0) entries[CALLERS].fd = door.fd;
  }
}

static void accept_caller(hy_client *caller) {
  struct ucred peer;
  socklen_t bytes = sizeof peer;
  caller->fd = accept4(door.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (caller->fd >= 0 &&
      (getsockopt(caller->fd, SOL_SOCKET, SO_PEERCRED, &peer, &bytes) != 0 || peer.uid != geteuid()))
    hy_process_close(&caller->fd);
}

/* The caller's socket takes the place of the rank's, unless an MPI program is using that one. */
static void hear_claim(hy_client *caller) {
  bool closed = hy_bytes_read(&caller->received, caller->fd) < 0;
  char *line = hy_bytes_take_line(&caller->received);
  if (line == NULL && !closed && hy_bytes_size(&caller->received) < 1024) return;
  hy_wire_message claim = {0};
  int rank = -1;
  if (line != NULL) hy_wire_split(line, &claim);
  hy_wire_number(hy_wire_field(&claim, "rank"), 0, HY_MAX_RANKS, &rank);
  for (hy_client *client = door.clients; client < door.clients + door.count; client++) {
    if (client->rank != rank) continue;
    while (hy_server_serve(client)) {
    }
    bool taken = client->initialized && client->fd >= 0;
    dprintf(caller->fd, "cmd=claim_result rc=0 taken=%d\n", taken);
    if (taken) break;
    hy_process_close(&client->fd);
    client->fd = caller->fd;
    caller->fd = -1;
  }
  hy_process_close(&caller->fd);
  hy_bytes_free(&caller->received);
}

void hy_server_admit(const struct pollfd *entries) {
  for (int i = 0; i < CALLERS; i++) {
    if (entries[i].revents != 0) hear_claim(&door.callers[i]);
    if (entries[CALLERS].revents != 0 && door.callers[i].fd < 0) accept_caller(&door.callers[i]);
  }
}

void hy_server_learn(char *lines) {
  char *rest = NULL;
  for (char *line = strtok_r(lines, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest)) {
    hy_wire_message put;
    hy_wire_split(line, &put);
    hy_store_set(&store, hy_wire_field(&put, "key"), hy_wire_field(&put, "value"));
  }
}

const char *hy_server_value(const char *key) { return hy_store_get(&store, key); }

void hy_server_reply(hy_client *client, const char *line) {
  hy_bytes_format(&client->unsent, "%s\n", line);
  hy_bytes_write(&client->unsent, client->fd);
}

/* Returns whether the front must see the request too. */
static bool answer(const hy_wire_message *request, int rank, hy_bytes *reply) {
  static const char *const receipts[][2] = {{"init", "response_to_init pmi_version=1 pmi_subversion=1"},
                                            {"put", "put_result"},
                                            {"finalize", "finalize_ack"}};
  const hy_plan *plan = &hy_agent.plan;
  if (hy_wire_is(request, "get")) {
    const char *value = hy_store_get(&store, hy_wire_field(request, "key"));
    if (value != NULL)
      hy_bytes_format(reply, "cmd=get_result rc=0 value=%s\n", value);
    else
      hy_bytes_format(reply, "cmd=get_result rc=-1 msg=no_such_key\n");
  } else if (hy_wire_is(request, "get_maxes")) {
    hy_bytes_format(reply, "cmd=maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024\n");
  } else if (hy_wire_is(request, "get_my_kvsname")) {
    hy_bytes_format(reply, "cmd=my_kvsname rc=0 kvsname=%s\n", plan->name);
  } else if (hy_wire_is(request, "get_appnum")) {
    hy_bytes_format(reply, "cmd=appnum rc=0 appnum=%d\n", hy_plan_program_of(plan, rank));
  } else if (hy_wire_is(request, "get_universe_size")) {
    hy_bytes_format(reply, "cmd=universe_size rc=0 size=%d\n", plan->universe_size);
  } else {
    for (size_t i = 0; i < HY_LENGTH(receipts); i++)
      if (hy_wire_is(request, receipts[i][0])) hy_bytes_format(reply, "cmd=%s rc=0\n", receipts[i][1]);
    return true;
  }
  return false;
}

bool hy_server_serve(hy_client *client) {
  static hy_bytes copy;
  if (client->fd < 0) return false;
  ssize_t moved = hy_bytes_read(&client->received, client->fd);
  for (char *line = NULL; (line = hy_bytes_take_line(&client->received)) != NULL;) {
    hy_bytes_clear(&copy);
    hy_bytes_append(&copy, line, strlen(line) + 1);
    hy_wire_message request;
    hy_wire_split(hy_bytes_front(&copy), &request);
    client->initialized =
        hy_wire_is(&request, "init") || (client->initialized && !hy_wire_is(&request, "finalize"));
    if (hy_wire_is(&request, "idle")) client->idle = true;
    if (hy_wire_is(&request, "resume") || hy_wire_is(&request, "init")) client->idle = false;
    if (answer(&request, client->rank, &client->unsent))
      hy_channel_send_text(&hy_agent.parent, HY_FRAME_REQUEST, client->rank, 0, line);
  }
  if (hy_bytes_write(&client->unsent, client->fd) < 0) hy_bytes_free(&client->unsent);
  bool endless = hy_bytes_size(&client->received) > HY_WIRE_MAX_LINE;
  if (endless)
    hy_agent_fail(1, "rank %d on %s sent a request of more than %d MiB", client->rank, hy_agent.host_name,
                  HY_WIRE_MAX_LINE >> 20);
  if (moved < 0 || endless) hy_process_close(&client->fd);
  return moved > 0;
}
