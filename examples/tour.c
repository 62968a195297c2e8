/* A tour of Halyard: the hardware keys, the transpose of a distributed 3-D FFT, and a table that is filled
 * through a dynamic window. With -DWITH_CUDA the data lies on the GPU; the MPI calls stay the same. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PLANES = 24 /* of the grid, on each rank */, ROUNDS = 10, ROW = 1000 /* of the table */ };

static int rank, size;

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "rank %d: %s\n", rank, what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

#ifdef WITH_CUDA
#include <cuda.h>
#define MEMORY "device"

static void choose_gpu(void) {
  int gpus = 0;
  CUcontext context = NULL;
  require(!cuInit(0) && !cuDeviceGetCount(&gpus) && gpus > 0, "no GPU");
  require(!cuDevicePrimaryCtxRetain(&context, rank % gpus) && !cuCtxSetCurrent(context),
          "cannot use the GPU");
}

static double *allocate(size_t count) {
  CUdeviceptr address = 0;
  require(!cuMemAlloc(&address, count * sizeof(double)), "out of device memory");
  return (double *)address;
}

static void copy(double *to, const double *from, size_t count) {
  require(!cuMemcpy((CUdeviceptr)to, (CUdeviceptr)from, count * sizeof(double)) && !cuCtxSynchronize(),
          "cannot copy");
}

static void release(double *data) { cuMemFree((CUdeviceptr)data); }
#else
#define MEMORY "host"
static void choose_gpu(void) {}
static double *allocate(size_t count) { return malloc(count * sizeof(double)); }
static void copy(double *to, const double *from, size_t count) { memcpy(to, from, count * sizeof(double)); }
static void release(double *data) { free(data); }
#endif

static void print_hardware_keys(void) {
  MPI_Info keys;
  int count = 0;
  MPI_Get_hw_resource_info(&keys);
  MPI_Info_get_nkeys(keys, &count);
  printf("Is rank 0 confined to one of these?\n");
  for (int i = 0; i < count; i++) {
    char key[MPI_MAX_INFO_KEY], value[8];
    int length = sizeof value, found = 0;
    MPI_Info_get_nthkey(keys, i, key);
    MPI_Info_get_string(keys, key, &length, value, &found);
    printf("  %-20s %s\n", key, value);
  }
  MPI_Info_free(&keys);
}

/* The part of a slab that belongs to `peer` along dimension `cut`. */
static MPI_Datatype block_of(const int slab[3], int cut, int peer) {
  int block[3] = {PLANES, PLANES, slab[2]}, start[3] = {0, 0, 0};
  start[cut] = peer * PLANES;
  MPI_Datatype type;
  MPI_Type_create_subarray(3, slab, block, start, MPI_ORDER_C, MPI_DOUBLE, &type);
  MPI_Type_commit(&type);
  return type;
}

/* An n x n x n grid that is cut along x becomes one that is cut along y. Each point holds its own index. */
static void transpose(void) {
  const int n = PLANES * size, points = PLANES * n * n;
  const int x_slab[3] = {PLANES, n, n}, y_slab[3] = {n, PLANES, n};
  double *host = malloc(points * sizeof(double)), *before = allocate(points), *after = allocate(points);
  for (int i = 0; i < points; i++) host[i] = (double)rank * points + i;
  copy(before, host, points);

  int ones[size], zeros[size];
  MPI_Datatype sent[size], received[size];
  for (int peer = 0; peer < size; peer++) {
    ones[peer] = 1;
    zeros[peer] = 0;
    sent[peer] = block_of(x_slab, 1, peer);
    received[peer] = block_of(y_slab, 0, peer);
  }
  double start = 0;
  for (int round = -1; round < ROUNDS; round++) { /* round -1 warms up */
    if (round == 0) start = MPI_Wtime();
    MPI_Request request;
    MPI_Ialltoallw(before, ones, zeros, sent, after, ones, zeros, received, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  double seconds = (MPI_Wtime() - start) / ROUNDS;

  copy(host, after, points);
  for (int i = 0; i < points; i++) {
    int x = i / (PLANES * n), y = rank * PLANES + i / n % PLANES, z = i % n;
    require(host[i] == ((double)x * n + y) * n + z, "the transpose is wrong");
  }
  if (rank == 0) printf("Transposed a %d^3 grid in " MEMORY " memory: right, %.0f us\n", n, seconds * 1e6);
  for (int peer = 0; peer < size; peer++) {
    MPI_Type_free(&sent[peer]);
    MPI_Type_free(&received[peer]);
  }
  release(before);
  release(after);
  free(host);
}

/* Each rank attaches a table with a row for every rank, and writes its own row into all of them. */
static void fill_table(void) {
  double *host = malloc(size * ROW * sizeof(double)), *table = allocate(size * ROW), *row = allocate(ROW);
  for (int i = 0; i < ROW; i++) host[i] = rank * ROW + i;
  copy(row, host, ROW);

  MPI_Win window;
  MPI_Aint own, tables[size];
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_attach(window, table, size * ROW * sizeof(double));
  MPI_Get_address(table, &own);
  MPI_Allgather(&own, 1, MPI_AINT, tables, 1, MPI_AINT, MPI_COMM_WORLD);

  double start = MPI_Wtime();
  MPI_Win_lock_all(0, window);
  for (int peer = 0; peer < size; peer++)
    MPI_Put(row, ROW, MPI_DOUBLE, peer, MPI_Aint_add(tables[peer], rank * ROW * sizeof(double)), ROW,
            MPI_DOUBLE, window);
  MPI_Win_unlock_all(window);
  double seconds = MPI_Wtime() - start;
  MPI_Win_free(&window);

  copy(host, table, size * ROW);
  for (int i = 0; i < size * ROW; i++) require(host[i] == i, "the table is wrong");
  if (rank == 0) printf("Filled %d tables through a dynamic window: right, %.0f us\n", size, seconds * 1e6);
  release(table);
  release(row);
  free(host);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  choose_gpu();
  if (rank == 0) print_hardware_keys();
  transpose();
  fill_table();
  MPI_Finalize();
  return 0;
}
