/* The other job in the tests of dynamic processes. Its first argument says what it does. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int rank;

static int number(const char *text) { return (int)strtol(text, NULL, 10); }

/* Both groups send large blocks to all of the other, and check what arrives. */
static void converse(MPI_Comm inter) {
  enum { COUNT = 1 << 16, MOST_RANKS = 4 };
  static int out[COUNT], in[MOST_RANKS * COUNT];
  int remote = 0;
  MPI_Comm_remote_size(inter, &remote);
  for (int i = 0; i < COUNT; i++) out[i] = rank + i;
  MPI_Allgather(out, COUNT, MPI_INT, in, COUNT, MPI_INT, inter);
  for (int i = 0; i < remote * COUNT; i++)
    if (in[i] != i / COUNT + i % COUNT) MPI_Abort(MPI_COMM_WORLD, 99);
}

/* Tells the parent's rank 0 what this process was started with. */
static void report(MPI_Comm parent, char **argv) {
  char text[4096], directory[1024] = "", name[MPI_MAX_OBJECT_NAME];
  int *appnum = NULL, found = 0, length = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
  MPI_Comm_get_name(parent, name, &length);
  const char *value = getenv("SPAWN_VALUE");
  length = snprintf(text, sizeof text, "%d|%s|%s|%s", *appnum, name, getcwd(directory, sizeof directory),
                    value != NULL ? value : "");
  for (; *argv != NULL; argv++) length += snprintf(text + length, sizeof text - length, "|%s", *argv);
  MPI_Send(text, length + 1, MPI_CHAR, 0, 0, parent);
}

/* Merges with the parents, and adds to a counter at their rank 0. */
static void merge(MPI_Comm parent) {
  MPI_Comm all = MPI_COMM_NULL, node = MPI_COMM_NULL;
  MPI_Win window = MPI_WIN_NULL;
  int one = 1;
  MPI_Intercomm_merge(parent, 1, &all);
  MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_free(&node);
  MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, all, &window);
  MPI_Win_fence(0, window);
  MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  MPI_Comm_free(&all);
}

/* Joins the parents as one group, which then meets a job that this one has never heard of. */
static void meet_through(MPI_Comm parent, int as_member) {
  MPI_Comm local = MPI_COMM_WORLD, inter = MPI_COMM_NULL;
  if (as_member) MPI_Intercomm_merge(parent, 1, &local);
  MPI_Intercomm_create(local, 0, parent, 0, 5, &inter);
  int remote = 0, own = 0, out[8] = {0}, in[8];
  MPI_Comm_remote_size(inter, &remote);
  MPI_Comm_rank(inter, &own);
  for (int i = 0; i < remote; i++) out[i] = own;
  MPI_Alltoall(out, 1, MPI_INT, in, 1, MPI_INT, inter);
  for (int i = 0; i < remote; i++)
    if (in[i] != i) MPI_Abort(MPI_COMM_WORLD, 98);
  MPI_Comm_disconnect(&inter);
  if (as_member) MPI_Comm_free(&local);
}

static void wait_in_vain(MPI_Comm comm) {
  puts("ready");
  fflush(stdout);
  MPI_Recv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, 77, comm, MPI_STATUS_IGNORE);
}

/* What it does while connected, and how it parts. */
static void act(MPI_Comm other, char **argv) {
  char text[MPI_MAX_PORT_NAME];
  int length = 0;
  const char *deed = argv[0];
  if (strcmp(deed, "report") == 0) report(other, argv + 1);
  if (strcmp(deed, "merge") == 0) merge(other);
  if (strcmp(deed, "member") == 0 || strcmp(deed, "stranger") == 0) meet_through(other, deed[0] == 'm');
  if (strcmp(deed, "converse") == 0 || strcmp(deed, "stay") == 0 || strcmp(deed, "die-later") == 0)
    converse(other);
  if (strcmp(deed, "where") == 0 && MPI_Get_processor_name(text, &length) == MPI_SUCCESS) puts(text);
  if (strcmp(deed, "lookup") == 0 && MPI_Lookup_name(argv[1], MPI_INFO_NULL, text) == MPI_SUCCESS)
    MPI_Send(text, sizeof text, MPI_CHAR, 0, 0, other);
  if (strcmp(deed, "pid") == 0) MPI_Send(&(int){getpid()}, 1, MPI_INT, 0, 0, other);
  if (strcmp(deed, "wait") == 0) wait_in_vain(other);
  if (strcmp(deed, "die") == 0) raise(SIGKILL);
  if (strcmp(deed, "stay") != 0) MPI_Comm_disconnect(&other);
  if (strcmp(deed, "die-later") == 0) raise(SIGKILL);
}

/* serve CLIENTS DEED: prints its port first. */
static void serve(char **argv) {
  char port[MPI_MAX_PORT_NAME] = "";
  if (rank == 0 && MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS) puts(port);
  fflush(stdout);
  for (int client = 0; client < number(argv[0]); client++) {
    MPI_Comm other = MPI_COMM_NULL;
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    act(other, argv + 1);
  }
}

/* respawn ROUNDS: each child has ended before the next starts, and before MPI_Finalize. */
static void respawn(char **argv) {
  for (int round = 0; round < number(argv[2]); round++) {
    MPI_Comm child = MPI_COMM_NULL;
    int pid = 0;
    MPI_Comm_spawn(argv[0], (char *[]){"pid", NULL}, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                   MPI_ERRCODES_IGNORE);
    MPI_Recv(&pid, 1, MPI_INT, 0, 0, child, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&child);
    while (kill(pid, 0) == 0) usleep(10000);
  }
}

/* A child does DEED. Otherwise: spawn COUNT CHILD_DEED [DEED], respawn ..., serve ..., call PORT DEED, or
 * join FD DEED. */
int main(int argc, char **argv) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_get_parent(&other);
  if (other != MPI_COMM_NULL) {
    act(other, argv + 1);
    MPI_Comm_get_parent(&other);
    if ((other != MPI_COMM_NULL) != (strcmp(argv[1], "stay") == 0)) MPI_Abort(MPI_COMM_WORLD, 97);
  } else if (strcmp(argv[1], "serve") == 0) {
    serve(argv + 2);
  } else if (strcmp(argv[1], "respawn") == 0) {
    respawn(argv);
  } else if (strcmp(argv[1], "spawn") == 0) {
    MPI_Comm_spawn(argv[0], (char *[]){argv[3], NULL}, number(argv[2]), MPI_INFO_NULL, 0, MPI_COMM_WORLD,
                   &other, MPI_ERRCODES_IGNORE);
    act(other, argc > 4 ? argv + 4 : (char *[]){"nothing", NULL});
  } else {
    if (strcmp(argv[1], "call") == 0)
      MPI_Comm_connect(argv[2], MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    else
      MPI_Comm_join(number(argv[2]), &other);
    act(other, argv + 3);
  }
  return MPI_Finalize();
}
