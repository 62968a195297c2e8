/* A tour of MPI for Valgrind. Data arrives in memory that nobody has initialised, and a branch then depends
 * on every word of it. The argument "multiple" adds threads. */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 150000 };
static const int counts[] = {1, 300, 6000, MOST};
static int rank, size, next, previous;

static int *fresh(int count) {
  int *data = malloc(count * sizeof *data);
  if (data == NULL) abort();
  return data;
}

static int *filled(int count, int value) {
  int *data = fresh(count);
  for (int i = 0; i < count; i++) data[i] = value;
  return data;
}

static void expect(const char *what, const int *data, int count, int stride, int value) {
  for (int i = 0; i < count; i += stride) {
    if (data[i] == value) continue;
    fprintf(stderr, "%s of %d ints: rank %d has %d at %d, not %d\n", what, count, rank, data[i], i, value);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static void consume(const char *what, int *data, int count, int stride, int value) {
  expect(what, data, count, stride, value);
  free(data);
}

static MPI_Datatype every_other(int count) {
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Type_vector((count + 1) / 2, 1, 2, MPI_INT, &type);
  MPI_Type_commit(&type);
  return type;
}

static void exchange(MPI_Comm comm, int count) {
  int *out = filled(count, rank), *in = fresh(count), *sparse = fresh(count);
  MPI_Datatype type = every_other(count);
  MPI_Request requests[2];
  MPI_Issend(out, count, MPI_INT, next, 0, comm, &requests[0]);
  MPI_Irecv(in, count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &requests[1]);
  MPI_Sendrecv(out, 1, type, next, 1, sparse, 1, type, previous, 1, comm, MPI_STATUS_IGNORE);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
  consume("receive", in, count, 1, previous);
  consume("strided receive", sparse, count, 2, previous);
  MPI_Type_free(&type);
  free(out);
}

static void collect(MPI_Comm comm, int count) {
  int *out = filled(count * size, 1), *in = rank == 0 ? filled(count, 7) : fresh(count);
  MPI_Bcast(in, count, MPI_INT, 0, comm);
  consume("broadcast", in, count, 1, 7);
  MPI_Allreduce(out, in = fresh(count), count, MPI_INT, MPI_SUM, comm);
  consume("allreduce", in, count, 1, size);
  MPI_Scan(out, in = fresh(count), count, MPI_INT, MPI_SUM, comm);
  consume("scan", in, count, 1, rank + 1);
  MPI_Alltoall(out, count, MPI_INT, in = fresh(count * size), count, MPI_INT, comm);
  consume("alltoall", in, count * size, 1, 1);
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(out, count, MPI_INT, in = fresh(count * size), count, MPI_INT, comm, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  consume("allgather", in, count * size, 1, 1);
  free(out);
}

/* Programs send uninitialised bytes, such as padding. They must not taint later data in shared memory. */
static void collect_after_padding(int count) {
  MPI_Comm node = MPI_COMM_NULL;
  int members = 0, *padding = fresh(count), *out = filled(count, 1), *in = fresh(count * size);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &members);
  for (int round = 0; round < 10; round++) {
    MPI_Allgather(padding, count, MPI_INT, in, count, MPI_INT, node);
    MPI_Allgather(out, count, MPI_INT, in, count, MPI_INT, node);
    expect("allgather after padding", in, count * members, 1, 1);
  }
  MPI_Comm_free(&node);
  free(padding);
  free(out);
  free(in);
}

/* `own` is this rank's part of the window, and `at` is where the next rank's starts. */
static void access_window(MPI_Win win, int *own, MPI_Aint at, int count) {
  int *out = filled(count, rank), *junk = fresh(count), *got = fresh(count), *old = fresh(count);
  MPI_Datatype type = every_other(count);
  MPI_Win_fence(0, win);
  memcpy(own, junk, count * sizeof *own);
  MPI_Win_fence(0, win);
  MPI_Put(out, count, MPI_INT, next, at, count, MPI_INT, win);
  MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
  expect("put", own, count, 1, previous);
  MPI_Barrier(MPI_COMM_WORLD);

  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, next, 0, win);
  MPI_Get(got, count, MPI_INT, next, at, count, MPI_INT, win);
  MPI_Win_flush(next, win);
  MPI_Accumulate(out, count, MPI_INT, next, at, count, MPI_INT, MPI_SUM, win);
  MPI_Get_accumulate(out, 1, type, old, 1, type, next, at, 1, type, MPI_SUM, win);
  int *swapped = fresh(1), wanted = -1;
  MPI_Compare_and_swap(out, &wanted, swapped, MPI_INT, next, at, win);
  MPI_Win_unlock(next, win);
  consume("get", got, count, 1, rank);
  consume("get-accumulate", old, count, 2, 2 * rank);
  consume("swap", swapped, 1, 1, 3 * rank);
  MPI_Type_free(&type);
  free(out);
  free(junk);
  MPI_Win_free(&win);
}

static void use_windows(int count) {
  MPI_Win win = MPI_WIN_NULL;
  MPI_Aint bytes = count * (MPI_Aint)sizeof(int), start = 0, at = 0;
  int *own = NULL;
  MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &own, &win);
  access_window(win, own, 0, count);
  MPI_Win_create(own = fresh(count), bytes, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  access_window(win, own, 0, count);
  free(own);
  MPI_Alloc_mem(bytes, MPI_INFO_NULL, &own);
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
  MPI_Win_attach(win, own, bytes);
  MPI_Get_address(own, &start);
  MPI_Sendrecv(&start, 1, MPI_AINT, previous, 0, &at, 1, MPI_AINT, next, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  access_window(win, own, at, count);
  MPI_Free_mem(own);
}

static void use_file(const char *name, int count) {
  MPI_File file = MPI_FILE_NULL;
  MPI_Datatype type = MPI_DATATYPE_NULL;
  MPI_Request request = MPI_REQUEST_NULL;
  int *out = filled(count, rank), *in = fresh(count), *again = fresh(count);
  MPI_File_open(MPI_COMM_WORLD, name, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                MPI_INFO_NULL, &file);
  MPI_File_write_ordered(file, out, 1, MPI_INT, MPI_STATUS_IGNORE);
  MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &type);
  MPI_Type_commit(&type);
  MPI_File_set_view(file, (size + rank) * (MPI_Offset)sizeof(int), MPI_INT, type, "native", MPI_INFO_NULL);
  MPI_File_write_all(file, out, count, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_read_at_all(file, 0, in, count, MPI_INT, MPI_STATUS_IGNORE);
  MPI_File_iread_at(file, 0, again, count, MPI_INT, &request);
  MPI_Wait(&request, MPI_STATUS_IGNORE); /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker) */
  MPI_File_close(&file);
  consume("collective read", in, count, 1, rank);
  consume("read", again, count, 1, rank);
  MPI_Type_free(&type);
  free(out);
}

static void *talk(void *comm) {
  exchange(*(MPI_Comm *)comm, counts[2]);
  collect(*(MPI_Comm *)comm, counts[1]);
  return NULL;
}

static void use_threads(void) {
  MPI_Comm comms[2];
  pthread_t thread;
  for (int i = 0; i < 2; i++) MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
  if (pthread_create(&thread, NULL, talk, &comms[0]) != 0) abort();
  talk(&comms[1]);
  pthread_join(thread, NULL);
  for (int i = 0; i < 2; i++) MPI_Comm_free(&comms[i]);
}

int main(int argc, char **argv) {
  int threads = argc > 1 && strcmp(argv[1], "multiple") == 0, level = 0;
  MPI_Init_thread(&argc, &argv, threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
  next = (rank + 1) % size;
  previous = (rank + size - 1) % size;
  for (int i = 0; i < 100; i++) MPI_Bcast(&level, 1, MPI_INT, 0, MPI_COMM_WORLD);
  collect_after_padding(counts[1]);
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++) {
    exchange(MPI_COMM_WORLD, counts[i]);
    collect(MPI_COMM_WORLD, counts[i]);
    use_windows(counts[i]);
    use_file(threads ? "multiple.dat" : "single.dat", counts[i]);
  }
  if (threads) use_threads();
  return MPI_Finalize();
}
