/* tools/mpirun/front/front.h: the process that the user started. It runs the jobs and decides how they end.
 * Ownership: jobs last as long as the process. */
#pragma once
#include "runtime/diagnosis/hang/report.h"
#include "tools/mpirun/channel.h"
#include "tools/mpirun/front/output.h"
#include "tools/mpirun/plan/plan.h"

typedef enum hy_rank_state {
  HY_RANK_STARTED,
  HY_RANK_INITIALIZED,
  HY_RANK_FINALIZED,
  HY_RANK_IDLE, /* it has finalized its sessions, and may open another */
} hy_rank_state;

/* Who made a request: a rank, or the guest if `run` is NULL. */
typedef struct hy_caller {
  struct hy_run *run;
  int rank;
} hy_caller;

typedef struct hy_run {
  struct hy_run *next;
  int number; /* 0 for the user's job */
  hy_plan plan;
  pid_t agent; /* 0 once reaped */
  hy_channel channel;
  hy_stream *streams; /* two for each rank */
  hy_rank_state *states;
  bool *has_exited;
  int *statuses; /* of the ranks that have exited */
  bool met;      /* its first fence has ended */
  int exited, fencing;
  int excused;      /* ranks that exited while idle or that the job survives, for which no fence waits */
  int first_missed; /* the first rank that exited otherwise */
  const char **started_at, **failed_at; /* each rank's location or NULL, once any has told one */
  const char **found_at;                /* the same, as the agents have read it from outside */
  int stacks_due;                       /* from the agents */
  hy_hang hang;
  bool reported; /* as hanging */
  hy_bytes puts; /* since the last fence */
  hy_caller spawner;
  bool spawner_waits; /* until the first fence ends */
  bool ending;
  bool abandoned; /* its start failed, which is the spawner's error and not mpirun's */
} hy_run;

typedef struct hy_front_state {
  hy_arena arena;
  hy_options options;
  hy_site site;
  hy_run *runs;
} hy_front_state;
extern hy_front_state hy_front;

/* Runs the job in hy_front.options, or serves the guest, and returns mpirun's exit status. */
int hy_front_run(void);
int hy_front_start(const hy_options *options, hy_run **out);
/* Tells the job's agents to finish: with a signal for its ranks, or with 0 once they have all left. */
void hy_front_end(hy_run *run, int signal_number);
/* The first failure gives mpirun its status and its one message. Unless `signal_number` is 0, all jobs end.
 */
HY_PRINTF(3) void hy_front_fail(int status, int signal_number, const char *format, ...);
/* Waits until `fd` takes output, and acts on signals meanwhile. Returns false if mpirun must not wait any
 * more. */
bool hy_front_await_writable(int fd);
