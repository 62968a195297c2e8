/* launch_exits USE WAY RANK: uses MPI, finalizes it, and leaves in that way on that rank, or on all for -1.
 * launch_exits streams: checks that nothing of the library takes a closed standard stream's number. */
#include <fcntl.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static MPI_Session session = MPI_SESSION_NULL;
static bool has_world, finalize_in_destructor;
static int rank;

static bool is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void open_session(void) {
  MPI_Group group = MPI_GROUP_NULL;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
  MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
  MPI_Comm_create_from_group(group, "exits", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Barrier(comm);
  MPI_Comm_free(&comm);
  MPI_Group_free(&group);
}

static void finalize(void) {
  if (has_world) MPI_Finalize();
  has_world = false;
  if (session != MPI_SESSION_NULL) MPI_Session_finalize(&session);
}

__attribute__((destructor)) static void finalize_last(void) {
  if (finalize_in_destructor) finalize();
}

static bool is_usable(int fd) { return fcntl(fd, F_GETFL) >= 0 && (fcntl(fd, F_GETFL) & O_PATH) == 0; }

static int check_streams(void) {
  for (int fd = 0; fd < 3; fd++) close(fd);
  MPI_Init(NULL, NULL);
  MPI_Barrier(MPI_COMM_WORLD);
  int taken = is_usable(0) + is_usable(1) + is_usable(2);
  MPI_Barrier(MPI_COMM_WORLD);
  close(STDOUT_FILENO);
  MPI_File file = MPI_FILE_NULL;
  taken += MPI_File_open(MPI_COMM_SELF, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) != 0;
  taken += is_usable(STDOUT_FILENO);
  MPI_File_close(&file);
  MPI_Finalize();
  return taken;
}

int main(int argc, char **argv) {
  if (argc < 4) return check_streams();
  const char *use = argv[1], *way = argv[2];
  int who = (int)strtol(argv[3], NULL, 10);
  has_world = !is(use, "session");
  if (has_world) MPI_Init(NULL, NULL);
  if (is(way, "handler")) atexit(finalize);
  open_session();
  MPI_Session_finalize(&session);
  if (!is(use, "world")) open_session();
  if (who >= 0 && rank != who) way = "return";
  finalize_in_destructor = is(way, "destructor");
  if (is(way, "handler") || is(way, "destructor") || is(way, "unfinalized")) return 0;
  finalize();
  if (is(way, "_exit")) _exit(0);
  if (is(way, "quick_exit")) quick_exit(0);
  if (is(way, "exec")) execlp("sleep", "sleep", "2.5", NULL);
  if (is(way, "failure")) return 5;
  return 0;
}
