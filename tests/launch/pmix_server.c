/* pmix_server NODES RANKS PROGRAM [ARGUMENT...]: runs RANKS ranks on each of NODES nodes, as srun --mpi=pmix
 * does, with the libpmix that the loader finds. Each node is a process with a PMIx server. Like Slurm up to
 * 24.11, it gives every rank the id of the node that asks. It prints the bytes that each fence collects. */
#include <pmix_server.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_NODES = 8, MOST_RANKS = 64, FENCE_BYTES = 1 << 17, RANK_FACTS = 5 };
static int nodes, ranks_on_node, hub;

static void require(bool condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "pmix_server: %s failed\n", what);
  _exit(99);
}

static bool done(pmix_status_t status) {
  return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED;
}

/* A message starts with a byte that says nothing, so that it is never empty. */
static pmix_status_t fence(const pmix_proc_t members[], size_t member_count, const pmix_info_t info[],
                           size_t info_count, char *data, size_t bytes, pmix_modex_cbfunc_t reply,
                           void *token) {
  (void)members, (void)member_count, (void)info, (void)info_count;
  char *message = calloc(1, FENCE_BYTES);
  require(message != NULL && bytes < FENCE_BYTES, "a fence");
  if (bytes > 0) memcpy(message + 1, data, bytes);
  require(send(hub, message, bytes + 1, 0) > 0, "send");
  ssize_t gathered = recv(hub, message, FENCE_BYTES, 0);
  require(gathered > 0, "recv");
  reply(PMIX_SUCCESS, message + 1, gathered - 1, token, free, message);
  return PMIX_SUCCESS;
}

static pmix_info_t fact(const char *key, pmix_value_t value) {
  pmix_info_t info = {.value = value};
  snprintf(info.key, sizeof info.key, "%s", key);
  return info;
}

static pmix_info_t number(const char *key, int value) {
  return fact(key, (pmix_value_t){PMIX_UINT32, .data.uint32 = value});
}

static pmix_info_t text(const char *key, char *value) {
  return fact(key, (pmix_value_t){PMIX_STRING, .data.string = value});
}

static void register_job(const char *job, int node, char names[][8]) {
  static pmix_info_t facts[MOST_RANKS + 8], of_rank[MOST_RANKS][RANK_FACTS];
  static pmix_data_array_t arrays[MOST_RANKS];
  char hosts[MOST_NODES * 8] = "", places[MOST_RANKS * 4] = "", *node_map = NULL, *rank_map = NULL;
  int count = 0, size = nodes * ranks_on_node;
  for (int rank = 0; rank < size; rank++) {
    bool first = rank % ranks_on_node == 0;
    if (first) sprintf(strchr(hosts, 0), "%s%s", rank > 0 ? "," : "", names[rank / ranks_on_node]);
    sprintf(strchr(places, 0), "%s%d", rank == 0 ? "" : first ? ";" : ",", rank);
    pmix_info_t *own = of_rank[rank];
    own[0] = fact(PMIX_RANK, (pmix_value_t){PMIX_PROC_RANK, .data.rank = rank});
    own[1] = fact(PMIX_LOCAL_RANK, (pmix_value_t){PMIX_UINT16, .data.uint16 = rank % ranks_on_node});
    own[2] = number(PMIX_APPNUM, 0);
    own[3] = number(PMIX_NODEID, node);
    own[4] = text(PMIX_HOSTNAME, names[rank / ranks_on_node]);
    arrays[rank] = (pmix_data_array_t){PMIX_INFO, RANK_FACTS, own};
    facts[count++] = fact(PMIX_PROC_DATA, (pmix_value_t){PMIX_DATA_ARRAY, .data.darray = &arrays[rank]});
  }
  require(done(PMIx_generate_regex(hosts, &node_map)) && done(PMIx_generate_ppn(places, &rank_map)), "a map");
  facts[count++] = number(PMIX_JOB_SIZE, size);
  facts[count++] = number(PMIX_UNIV_SIZE, size);
  facts[count++] = number(PMIX_LOCAL_SIZE, ranks_on_node);
  char map[32];
  snprintf(map, sizeof map, "(vector,(0,%d,%d))", nodes, ranks_on_node);
  if (getenv("TEST_PMIX_WITHOUT_MAP") == NULL) facts[count++] = text(PMIX_ANL_MAP, map);
  facts[count++] = text(PMIX_NODE_MAP, node_map);
  facts[count++] = text(PMIX_PROC_MAP, rank_map);
  require(done(PMIx_server_register_nspace(job, ranks_on_node, facts, count, NULL, NULL)),
          "registering the job");
}

static bool await_children(void) {
  bool well = true;
  for (int status = 0; wait(&status) > 0;) well &= status == 0;
  return well;
}

static bool run_node(int node, char **command) {
  char names[MOST_NODES][8], folder[4096];
  for (int i = 0; i < MOST_NODES; i++) snprintf(names[i], sizeof names[i], "n%c", 'a' + i);
  require(getcwd(folder, sizeof folder) != NULL, "getcwd");
  static pmix_server_module_t module = {.fence_nb = fence};
  pmix_info_t options[] = {text(PMIX_SERVER_TMPDIR, folder), text(PMIX_HOSTNAME, names[node])};
  require(done(PMIx_server_init(&module, options, 2)), "PMIx_server_init");
  pmix_proc_t process = {"slurm.pmix.1.0", 0};
  register_job(process.nspace, node, names);
  for (int i = 0; i < ranks_on_node; i++) {
    char **variables = NULL;
    process.rank = node * ranks_on_node + i;
    require(done(PMIx_server_register_client(&process, getuid(), getgid(), NULL, NULL, NULL)) &&
                done(PMIx_server_setup_fork(&process, &variables)),
            "registering a rank");
    for (; *variables != NULL; variables++) putenv(*variables);
    if (fork() == 0) _exit(execvp(command[0], command));
  }
  bool well = await_children();
  return done(PMIx_server_finalize()) && well;
}

/* Gives every node what all have sent, until one has left. */
static void serve_fences(const int *links) {
  static char all[FENCE_BYTES], one[FENCE_BYTES];
  for (;;) {
    size_t bytes = 1;
    for (int node = 0; node < nodes; node++) {
      ssize_t got = recv(links[node], one, sizeof all - bytes, 0);
      if (got <= 0) return;
      memcpy(all + bytes, one + 1, got - 1);
      bytes += got - 1;
    }
    dprintf(STDOUT_FILENO, "fence %zu\n", bytes - 1);
    for (int node = 0; node < nodes; node++) require(send(links[node], all, bytes, 0) > 0, "send");
  }
}

int main(int argc, char **argv) {
  require(argc > 3, "reading the arguments");
  nodes = (int)strtol(argv[1], NULL, 10);
  ranks_on_node = (int)strtol(argv[2], NULL, 10);
  require(nodes > 0 && nodes <= MOST_NODES && ranks_on_node > 0 && ranks_on_node <= MOST_RANKS / nodes,
          "the size");
  int links[MOST_NODES], ends[2];
  for (int node = 0; node < nodes; node++) {
    require(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0, "socketpair");
    hub = ends[1];
    if (fork() == 0) _exit(!run_node(node, argv + 3));
    close(hub);
    links[node] = ends[0];
  }
  serve_fences(links);
  return !await_children();
}
