#include "tools/mpirun/agent/server.h"

#include <string.h>

#include "runtime/job/store.h"
#include "runtime/job/wire.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/process.h"

static hy_store store;

void hy_server_start(void) {
  hy_bytes mapping = {0};
  hy_wire_format_mapping(&mapping, hy_agent.plan.host_of, hy_agent.plan.size);
  hy_store_set(&store, "PMI_process_mapping", hy_bytes_front(&mapping));
  hy_bytes_free(&mapping);
}

void hy_server_learn(char *lines) {
  char *rest = NULL;
  for (char *line = strtok_r(lines, "\n", &rest); line != NULL; line = strtok_r(NULL, "\n", &rest)) {
    hy_wire_message put;
    hy_wire_split(line, &put);
    hy_store_set(&store, hy_wire_field(&put, "key"), hy_wire_field(&put, "value"));
  }
}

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
    hy_bytes_consume(&copy, hy_bytes_size(&copy));
    hy_bytes_append(&copy, line, strlen(line) + 1);
    hy_wire_message request;
    hy_wire_split(hy_bytes_front(&copy), &request);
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
