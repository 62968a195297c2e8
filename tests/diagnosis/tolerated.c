/* Makes the mistake that its argument names, which other MPI libraries let through, and checks the result. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))

static int rank, size, next;

static void fail(const char *condition, int line) {
  fprintf(stderr, "line %d: %s does not hold on rank %d\n", line, condition, rank);
  exit(1);
}

static void request_in_a_fence_epoch(void) {
  int exposed = rank, got = -1;
  MPI_Win win;
  MPI_Request request;
  MPI_Win_create(&exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
  MPI_Win_fence(0, win);
  MPI_Rget(&got, 1, MPI_INT, next, 0, 1, MPI_INT, win, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  REQUIRE(got == next);
  MPI_Win_fence(0, win);
  MPI_Win_free(&win);
}

static void sum_of_bytes(void) {
  unsigned char exposed[2] = {250, 0}, added[2] = {3, 1};
  MPI_Win win;
  MPI_Win_create(exposed, sizeof exposed, 1, MPI_INFO_NULL, WORLD, &win);
  MPI_Win_fence(0, win);
  MPI_Accumulate(added, 2, MPI_BYTE, 0, 0, 2, MPI_BYTE, MPI_SUM, win);
  MPI_Win_fence(0, win);
  REQUIRE(rank != 0 || (exposed[0] == (250 + 3 * size) % 256 && exposed[1] == size));
  MPI_Win_free(&win);
}

static void sync_on_one_rank(void) {
  int got = -1;
  MPI_File file;
  MPI_File_open(WORLD, "synced", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                &file);
  if (rank == 1) MPI_File_write_at(file, 0, &size, 1, MPI_INT, MPI_STATUS_IGNORE);
  if (rank == 1) MPI_File_sync(file);
  MPI_Barrier(WORLD);
  MPI_File_read_at_all(file, 0, &got, 1, MPI_INT, MPI_STATUS_IGNORE);
  REQUIRE(got == size);
  MPI_File_close(&file);
}

/* Short and long blocks take different algorithms, and so do a new communicator and one that has been used.
 */
static void with_each_algorithm(void (*test)(MPI_Comm comm, int count, int root)) {
  static const int counts[] = {1, 100, 20000};
  MPI_Comm comm;
  MPI_Comm_dup(WORLD, &comm);
  for (int used = 0; used < 2; used++) {
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
      test(comm, counts[i], 0);
      test(comm, counts[i], size - 1);
    }
    for (int i = 0; i < 40; i++) MPI_Barrier(comm);
  }
  MPI_Comm_free(&comm);
}

static int *filled(int count, int value) {
  int *data = malloc(count * sizeof *data);
  REQUIRE(data != NULL);
  for (int i = 0; i < count; i++) data[i] = value;
  return data;
}

/* Block r starts with `count` times r, and the rest of its `room` is untouched. */
static void require_blocks(const int *data, int count, int room) {
  for (int i = 0; i < room * size; i++) REQUIRE(data[i] == (i % room < count ? i / room : -1));
}

static void gather_into_room(MPI_Comm comm, int count, int root) {
  int room = count * size, *own = filled(count, rank), *all = filled(room * size, -1);
  MPI_Gather(own, count, MPI_INT, all, room, MPI_INT, root, comm);
  if (rank == root) require_blocks(all, count, room);
  MPI_Allgather(own, count, MPI_INT, all, room, MPI_INT, comm);
  require_blocks(all, count, room);
  free(own);
  free(all);
}

/* The second start of each plan, and a right call with the same receive arguments, must work too. */
static void scatter_into_room(MPI_Comm comm, int count, int root) {
  int room = count * size, *own = filled(room, -1), *all = filled(room * size, -1);
  for (int i = 0; i < room * size; i++) all[i] = i;
  MPI_Request request;
  MPI_Scatter_init(all, count, MPI_INT, own, room, MPI_INT, root, comm, MPI_INFO_NULL, &request);
  for (int turn = 0; turn < 5; turn++) {
    int sent = turn == 4 ? room : count;
    for (int i = 0; i < room; i++) own[i] = -1;
    if (turn < 2) MPI_Start(&request);
    if (turn < 2) MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (turn >= 2) MPI_Scatter(all, rank == root ? sent : count, MPI_INT, own, room, MPI_INT, root, comm);
    for (int i = 0; i < room; i++) REQUIRE(own[i] == (i < sent ? rank * sent + i : -1));
  }
  MPI_Request_free(&request);
  free(own);
  free(all);
}

static void gather_from_own_block(MPI_Comm comm, int count, int root) {
  int *all = filled(count * size, -1), *own = all + rank * count;
  for (int i = 0; i < count; i++) own[i] = rank;
  MPI_Gather(own, count, MPI_INT, all, count, MPI_INT, root, comm);
  if (rank == root) require_blocks(all, count, count);
  MPI_Allgather(own, count, MPI_INT, all, count, MPI_INT, comm);
  require_blocks(all, count, count);
  MPI_Scatter(all, count, MPI_INT, own, count, MPI_INT, root, comm);
  require_blocks(all, count, count);
  for (int i = 0; i < count * size; i++) all[i] = i < count ? rank : -1;
  MPI_Allgather(all, count, MPI_INT, all, count, MPI_INT, comm);
  require_blocks(all, count, count);
  free(all);
}

static void large_count_in_gather(void) { with_each_algorithm(gather_into_room); }
static void large_count_in_scatter(void) { with_each_algorithm(scatter_into_room); }
static void own_block_as_send_buffer(void) { with_each_algorithm(gather_from_own_block); }

static void barrier_out_of_order(void) {
  for (int turn = 0; turn < 40; turn++) {
    int first = (rank + turn) % 2, sum = 0;
    MPI_Request request;
    if (first) MPI_Ibarrier(WORLD, &request);
    MPI_Allreduce(&turn, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Barrier(WORLD);
    if (!first) MPI_Ibarrier(WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    REQUIRE(sum == turn * size);
  }
}

/* Between the two waits, another request is made. */
static void stale_request(void) {
  int got[2] = {-1, -1};
  MPI_Request sent, stale, other;
  MPI_Isend(&rank, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &sent);
  stale = sent;
  MPI_Wait(&sent, MPI_STATUS_IGNORE);
  MPI_Wait((MPI_Request[]){stale}, MPI_STATUS_IGNORE);
  MPI_Irecv(&got[1], 1, MPI_INT, 0, 1, MPI_COMM_SELF, &other);
  MPI_Waitall(2, (MPI_Request[]){stale, stale}, MPI_STATUSES_IGNORE);
  MPI_Wait(&stale, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&size, 1, MPI_INT, 0, 1, &got[0], 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  MPI_Wait(&other, MPI_STATUS_IGNORE);
  REQUIRE(stale == MPI_REQUEST_NULL && got[0] == rank && got[1] == size);
}

static void removed_name(void) {
  MPI_Aint extent = 0;
  for (int i = 0; i < 2; i++) MPI_Type_extent(MPI_DOUBLE, &extent);
  REQUIRE(extent == sizeof(double));
}

#define CASE(name) \
  { #name, name }
static const struct {
  const char *name;
  void (*run)(void);
} cases[] = {CASE(request_in_a_fence_epoch), CASE(sum_of_bytes),           CASE(sync_on_one_rank),
             CASE(large_count_in_gather),    CASE(large_count_in_scatter), CASE(own_block_as_send_buffer),
             CASE(barrier_out_of_order),     CASE(stale_request),          CASE(removed_name)};

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  MPI_Comm_size(WORLD, &size);
  next = (rank + 1) % size;
  for (int i = 1; i < argc; i++) {
    size_t c = 0;
    for (; strcmp(cases[c].name, argv[i]) != 0; c++) REQUIRE(c + 1 < sizeof cases / sizeof *cases);
    cases[c].run();
  }
  return MPI_Finalize();
}
