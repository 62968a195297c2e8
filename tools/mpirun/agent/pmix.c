/* Like the client in runtime/job, it uses none of PMIx's macros, which differ between versions. */
#include "tools/mpirun/agent/pmix.h"

#include <fcntl.h>
#include <ftw.h>
#include <pmix.h>
#include <pmix_server.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "runtime/job/pmi/wire.h"
#include "tools/mpirun/agent/agent.h"
#include "tools/mpirun/agent/server.h"

#define FORMAT(...) hy_arena_format(&hy_agent.arena, __VA_ARGS__)
#define CALLS(X)            \
  X(server_init)            \
  X(server_finalize)        \
  X(server_register_nspace) \
  X(server_register_client) X(server_setup_fork) X(generate_regex) X(generate_ppn) X(Error_string)
#define FIELD(name) __typeof__(PMIx_##name) *name;
#define SYMBOL(name) {"PMIx_" #name, &pmix.name, false},

static struct { CALLS(FIELD) } pmix;

typedef struct member {
  int rank;
  hy_words variables;
  bool joined, exited;
} member;

typedef struct event {
  member *from;
  bool joins;
  hy_bytes request; /* a line of PMI-1 */
  pmix_op_cbfunc_t acknowledge;
  pmix_modex_cbfunc_t end_fence;
  void *token;
} event;

static struct {
  char *folder; /* of the library's and the ranks' files, once it has been made */
  bool running;
  int events[2]; /* a pipe */
  int count;
  member *members; /* by local rank */
  bool is_used;    /* some rank has joined */
  event fence;     /* the one under way */
} server = {.events = {-1, -1}};

/* The library's calls, on its thread. Each rank waits for the answer, so the pipe never fills. */

static pmix_status_t pass(event e) {
  if (write(server.events[1], &e, sizeof e) == sizeof e) return PMIX_SUCCESS;
  hy_bytes_free(&e.request);
  return PMIX_ERROR;
}

static pmix_status_t on_connect(const pmix_proc_t *rank, void *from, pmix_op_cbfunc_t done, void *token) {
  (void)rank;
  event e = {.from = from, .joins = true, .acknowledge = done, .token = token};
  hy_bytes_format(&e.request, "cmd=init");
  return pass(e);
}

static pmix_status_t on_finalize(const pmix_proc_t *rank, void *from, pmix_op_cbfunc_t done, void *token) {
  (void)rank;
  event e = {.from = from, .acknowledge = done, .token = token};
  hy_bytes_format(&e.request, "cmd=finalize");
  return pass(e);
}

static pmix_status_t on_abort(const pmix_proc_t *rank, void *from, int status, const char *message,
                              pmix_proc_t *victims, size_t count, pmix_op_cbfunc_t done, void *token) {
  (void)rank, (void)message, (void)victims, (void)count;
  event e = {.from = from, .acknowledge = done, .token = token};
  hy_bytes_format(&e.request, "cmd=abort exitcode=%d", status);
  return pass(e);
}

static pmix_status_t on_fence(const pmix_proc_t *ranks, size_t count, const pmix_info_t *options,
                              size_t option_count, char *data, size_t bytes, pmix_modex_cbfunc_t done,
                              void *token) {
  (void)options, (void)option_count;
  if (count != 1 || ranks->rank != PMIX_RANK_WILDCARD) return PMIX_ERR_NOT_SUPPORTED;
  event e = {.from = server.members, .end_fence = done, .token = token};
  hy_bytes_format(&e.request, "cmd=put key=pmix-%d value=", hy_agent.host);
  hy_wire_encode(&e.request, data, bytes);
  return pass(e);
}

/* The library itself removes the files that ranks register through this call, but only if it is offered. */
static pmix_status_t on_job_control(const pmix_proc_t *rank, const pmix_proc_t *targets, size_t count,
                                    const pmix_info_t *options, size_t option_count, pmix_info_cbfunc_t done,
                                    void *token) {
  (void)rank, (void)targets, (void)count, (void)options, (void)option_count, (void)done, (void)token;
  return PMIX_ERR_NOT_SUPPORTED;
}

/* The agent's loop */

int hy_pmix_events(void) { return server.events[0]; }

static void tell_front(const member *from, const char *request) {
  hy_channel_send_text(&hy_agent.parent, HY_FRAME_REQUEST, from->rank, 0, request);
}

/* The library passes a fence on only when this host's ranks are all in it, so the front cannot tell that
 * one of them will never come. */
static void check_absent(const member *m) {
  if (server.is_used && m->exited && !m->joined)
    hy_agent_fail(1, "rank %d on %s exited without calling MPI_Init, and the other ranks wait for it",
                  m->rank, hy_agent.host_name);
}

void hy_pmix_note_exit(int local_rank) {
  if (!server.running) return;
  server.members[local_rank].exited = true;
  check_absent(&server.members[local_rank]);
}

static void note_join(member *m) {
  bool first = !server.is_used;
  m->joined = server.is_used = true;
  for (int i = 0; first && i < server.count; i++) check_absent(&server.members[i]);
}

/* A rank waits for the answer to its last request, so the front hears of that before the rank's exit. */
void hy_pmix_serve(void) {
  for (event e; read(server.events[0], &e, sizeof e) == sizeof e; hy_bytes_free(&e.request)) {
    tell_front(e.from, hy_bytes_front(&e.request));
    if (e.joins) note_join(e.from);
    if (e.acknowledge != NULL) e.acknowledge(PMIX_SUCCESS, e.token);
    if (e.end_fence == NULL) continue;
    server.fence = e;
    for (int i = 0; i < server.count; i++) tell_front(&server.members[i], "cmd=barrier_in");
  }
}

bool hy_pmix_end_fence(void) {
  if (server.fence.end_fence == NULL) return false;
  hy_bytes all = {0};
  for (int host = 0; host < hy_agent.plan.hosts.count; host++) {
    const char *data = hy_server_value(FORMAT("pmix-%d", host));
    if (data != NULL) hy_wire_decode(&all, data);
  }
  server.fence.end_fence(PMIX_SUCCESS, all.data, hy_bytes_size(&all), server.fence.token, free, all.data);
  server.fence = (event){0};
  return true;
}

/* Starting and stopping */

static int check(pmix_status_t status, const char *what) {
  if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "PMIx cannot %s: %s", what, pmix.Error_string(status));
}

static void add(pmix_data_array_t *facts, const char *key, pmix_value_t value) {
  facts->type = PMIX_INFO;
  facts->array = hy_arena_grow(&hy_agent.arena, facts->array, (int)facts->size, sizeof(pmix_info_t));
  pmix_info_t *fact = (pmix_info_t *)facts->array + facts->size++;
  *fact = (pmix_info_t){.value = value};
  snprintf(fact->key, sizeof fact->key, "%s", key);
}

static pmix_value_t number(int value) { return (pmix_value_t){PMIX_UINT32, .data.uint32 = value}; }
static pmix_value_t text(const char *value) {
  return (pmix_value_t){PMIX_STRING, .data.string = (char *)value};
}

/* The hosts that have ranks, as "a,b", and their ranks, as "0,1;2". The library derives the rest from them.
 */
static void list_places(hy_bytes *hosts, hy_bytes *places) {
  const hy_plan *plan = &hy_agent.plan;
  hy_bytes *ranks = hy_arena_allocate(&hy_agent.arena, plan->hosts.count * sizeof *ranks);
  for (int rank = 0; rank < plan->size; rank++) hy_bytes_format(&ranks[plan->host_of[rank]], ",%d", rank);
  for (int host = 0; host < plan->hosts.count; hy_bytes_free(&ranks[host++])) {
    if (hy_bytes_size(&ranks[host]) == 0) continue;
    hy_bytes_format(hosts, "%s%s", hy_bytes_size(hosts) > 0 ? "," : "", plan->hosts.items[host]);
    hy_bytes_format(places, "%s%s", hy_bytes_size(places) > 0 ? ";" : "", hy_bytes_front(&ranks[host]) + 1);
  }
}

static void add_ranks(pmix_data_array_t *job) {
  const hy_plan *plan = &hy_agent.plan;
  pmix_data_array_t *ranks = hy_arena_allocate(&hy_agent.arena, plan->size * sizeof *ranks);
  int *seen = hy_arena_allocate(&hy_agent.arena, plan->hosts.count * sizeof *seen);
  int first_host = 1; /* the front's may have no rank, and is then not on the list */
  for (int rank = 0; rank < plan->size; rank++) first_host &= plan->host_of[rank] != 0;
  for (int rank = 0; rank < plan->size; rank++) {
    pmix_value_t local_rank = {PMIX_UINT16, .data.uint16 = seen[plan->host_of[rank]]++};
    add(&ranks[rank], PMIX_RANK, (pmix_value_t){PMIX_PROC_RANK, .data.rank = rank});
    add(&ranks[rank], PMIX_LOCAL_RANK, local_rank);
    add(&ranks[rank], PMIX_NODE_RANK, local_rank);
    add(&ranks[rank], PMIX_APPNUM, number(hy_plan_program_of(plan, rank)));
    add(&ranks[rank], PMIX_NODEID, number(plan->host_of[rank] - first_host));
    add(&ranks[rank], PMIX_HOSTNAME, text(plan->hosts.items[plan->host_of[rank]]));
    add(job, PMIX_PROC_DATA, (pmix_value_t){PMIX_DATA_ARRAY, .data.darray = &ranks[rank]});
  }
}

static int register_job(const pmix_nspace_t name) {
  hy_bytes hosts = {0}, places = {0};
  char *host_map = NULL, *rank_map = NULL;
  list_places(&hosts, &places);
  int err = check(pmix.generate_regex(hy_bytes_front(&hosts), &host_map), "list the hosts");
  if (err == MPI_SUCCESS)
    err = check(pmix.generate_ppn(hy_bytes_front(&places), &rank_map), "list the ranks");
  pmix_data_array_t job = {0};
  add(&job, PMIX_JOB_SIZE, number(hy_agent.plan.size));
  add(&job, PMIX_UNIV_SIZE, number(hy_agent.plan.universe_size));
  add(&job, PMIX_MAX_PROCS, number(hy_agent.plan.universe_size));
  add(&job, PMIX_LOCAL_SIZE, number(server.count));
  add(&job, PMIX_TMPDIR, text(server.folder));
  add(&job, PMIX_NODE_MAP, text(host_map));
  add(&job, PMIX_PROC_MAP, text(rank_map));
  add_ranks(&job);
  if (err == MPI_SUCCESS)
    err = check(pmix.server_register_nspace(name, server.count, job.array, job.size, NULL, NULL),
                "register the job");
  free(host_map);
  free(rank_map);
  hy_bytes_free(&hosts);
  hy_bytes_free(&places);
  return err;
}

static int register_rank(pmix_proc_t process, member *m) {
  char **variables = NULL;
  process.rank = m->rank;
  int err =
      check(pmix.server_register_client(&process, geteuid(), getegid(), m, NULL, NULL), "register a rank");
  if (err == MPI_SUCCESS) err = check(pmix.server_setup_fork(&process, &variables), "prepare a rank");
  for (int i = 0; variables != NULL && variables[i] != NULL; free(variables[i++]))
    hy_words_add(&hy_agent.arena, &m->variables, FORMAT("%s", variables[i]));
  free(variables);
  return err;
}

static int start_library(void) {
  static pmix_server_module_t module = {.client_connected = on_connect,
                                        .client_finalized = on_finalize,
                                        .abort = on_abort,
                                        .fence_nb = on_fence,
                                        .job_control = on_job_control};
  const char *temporary = getenv("TMPDIR");
  char *folder =
      FORMAT("%s/halyard-pmix-XXXXXX", temporary != NULL && *temporary != '\0' ? temporary : P_tmpdir);
  server.folder = mkdtemp(folder);
  if (server.folder == NULL || pipe2(server.events, O_CLOEXEC) != 0)
    return hy_fail(MPI_ERR_OTHER, "cannot make the folder %s or a pipe for PMIx: %m", folder);
  fcntl(server.events[0], F_SETFL, O_NONBLOCK);

  pmix_data_array_t options = {0};
  add(&options, PMIX_SERVER_TMPDIR, text(server.folder));
  add(&options, PMIX_HOSTNAME, text(hy_agent.host_name));
  int err = check(pmix.server_init(&module, options.array, options.size), "start its server");
  server.running = err == MPI_SUCCESS;
  return err;
}

int hy_pmix_start(const int *ranks, int count) {
  const hy_symbol symbols[] = {CALLS(SYMBOL)};
  if (hy_library_load("libpmix.so.2", symbols, HY_LENGTH(symbols)) != MPI_SUCCESS) return MPI_SUCCESS;
  server.count = count;
  server.members = hy_arena_allocate(&hy_agent.arena, count * sizeof *server.members);
  for (int i = 0; i < count; i++) server.members[i].rank = ranks[i];
  pmix_proc_t process = {0};
  snprintf(process.nspace, sizeof process.nspace, "%s", hy_agent.plan.name);
  int err = start_library();
  if (err == MPI_SUCCESS) err = register_job(process.nspace);
  for (int i = 0; i < count && err == MPI_SUCCESS; i++) err = register_rank(process, &server.members[i]);
  return err;
}

const hy_words *hy_pmix_variables(int local_rank) {
  return server.running ? &server.members[local_rank].variables : NULL;
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *place) {
  (void)file, (void)kind, (void)place;
  remove(path);
  return 0;
}

void hy_pmix_stop(void) {
  enum { OPEN_FOLDERS = 8 };
  if (server.running) pmix.server_finalize();
  if (server.folder != NULL) nftw(server.folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
