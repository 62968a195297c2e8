/* A cube of doubles, split into blocks over the ranks, in a file in the working directory. Nothing is synced,
 * so the times are those of the library and the page cache. */
#include <stdio.h>
#include <unistd.h>

#include "kinds.h"

static MPI_File file;
static int count;

static void set_view(const bench *b, int edge) {
  int grid[3] = {0, 0, 0}, sizes[3], part[3], start[3];
  MPI_Dims_create(b->ranks, 3, grid);
  count = 1;
  for (int axis = 0, rest = b->rank; axis < 3; rest /= grid[axis++]) {
    sizes[axis] = edge;
    start[axis] = edge * (rest % grid[axis]) / grid[axis];
    part[axis] = edge * (rest % grid[axis] + 1) / grid[axis] - start[axis];
    count *= part[axis];
  }
  MPI_Datatype block;
  MPI_Type_create_subarray(3, sizes, part, start, b->row->detail, MPI_DOUBLE, &block);
  MPI_Type_commit(&block);
  MPI_File_set_view(file, 0, MPI_DOUBLE, block, "native", MPI_INFO_NULL);
  MPI_Type_free(&block);
}

static const char *file_open(bench *b) {
  int edge = 1, id = getpid();
  while ((int64_t)edge * edge * edge * (int64_t)sizeof(double) < b->bytes) edge++;
  if (edge < b->ranks) return "has fewer planes than ranks";
  char name[40];
  MPI_Bcast(&id, 1, MPI_INT, 0, MPI_COMM_WORLD);
  snprintf(name, sizeof name, "halyard-bench.%d.tmp", id);
  int amode = MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_DELETE_ON_CLOSE;
  if (MPI_File_open(MPI_COMM_WORLD, name, amode, MPI_INFO_NULL, &file) != MPI_SUCCESS)
    return "needs a working directory that all ranks can write to";
  MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
  set_view(b, edge);
  bench_use_buffers(b, count * (int64_t)sizeof(double), count * (int64_t)sizeof(double));
  return NULL;
}

static void transfer(const bench *b, bool writing) {
  if (writing)
    MPI_File_write_at_all(file, 0, b->send, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
  else
    MPI_File_read_at_all(file, 0, b->receive, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
}

static void file_round(bench *b) { transfer(b, b->row->variant == FILE_WRITE); }

/* The other direction, so that the check sees the send buffer come back. */
static void file_publish(bench *b) { transfer(b, b->row->variant != FILE_WRITE); }

static void file_expect(bench *b) { bench_expect(b, 0, b->rank, 0, b->receive_bytes); }

static void file_close(bench *b) {
  (void)b;
  MPI_File_close(&file);
}

const bench_kind bench_file = {.open = file_open,
                               .round = file_round,
                               .expect = file_expect,
                               .publish = file_publish,
                               .close = file_close};
