/* tools/mpirun/agent/agent.h: the process that runs one job's ranks on one host, and starts the agents below
 * it. A host with more ranks than one process has descriptors for gets a chain of agents. Ownership: an agent
 * serves one job and then exits, so its state is global. */
#pragma once
#include "tools/mpirun/channel.h"
#include "tools/mpirun/plan/plan.h"

/* How an agent is started, and the line with which it answers. A login script may print before that line. */
#define HY_AGENT_FLAG "--agent"
#define HY_AGENT_GREETING "halyard-agent " HY_VERSION

/* Serves the channel to its parent until the job ends. If `shares_input`, the one reader inherits the
 * standard input.
 */
int hy_agent_run(int in, int out, bool shares_input);

typedef struct hy_agent_state {
  hy_arena arena;
  hy_channel parent;
  hy_bytes encoded_plan;
  hy_plan plan;
  int host;
  const char *host_name;
  bool shares_input;
  bool ending; /* the job is over, so what ends from now on has not failed */
} hy_agent_state;
extern hy_agent_state hy_agent;

/* Asks the front to end the job. */
HY_PRINTF(2) void hy_agent_fail(int status, const char *format, ...);
