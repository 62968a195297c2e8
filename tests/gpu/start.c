/* A program that does not link the CUDA driver, as with a static CUDA runtime or a plug-in. It starts CUDA
 * "early" or "late", relative to MPI, or "never" for its first messages, and prints what the queries say. A
 * second argument adds a stream that is "waiting", a "busy" default stream or a "reset" of the device.
 * TEST_LOAD names a library to load after MPI_Init. */
#include <cuda.h>
#include <dlfcn.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUOTE(name) #name
#define DRIVER(call, ...) \
  require(((__typeof__(call) *)symbol(QUOTE(call)))(__VA_ARGS__) == CUDA_SUCCESS, #call)

enum { BYTES = 8 << 20 };
static char sent[BYTES], got[BYTES];

static void require(int condition, const char *what) {
  if (condition) return;
  fprintf(stderr, "failed: %s\n", what);
  exit(1);
}

static void *symbol(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW);
  require(driver != NULL, "dlopen");
  return dlsym(driver, name);
}

static CUdeviceptr allocate(int rank) {
  int count = 0;
  CUcontext context = NULL;
  CUdeviceptr address = 0;
  DRIVER(cuInit, 0);
  DRIVER(cuDeviceGetCount, &count);
  DRIVER(cuDevicePrimaryCtxRetain, &context, rank % count);
  DRIVER(cuCtxSetCurrent, context);
  DRIVER(cuMemAlloc, &address, 2 * BYTES);
  return address;
}

static void exchange(CUdeviceptr data, int rank, int peer, int bytes) {
  memset(sent, rank + 1, bytes);
  DRIVER(cuMemcpyHtoD, data, sent, bytes);
  MPI_Sendrecv((void *)data, bytes, MPI_BYTE, peer, 0, (char *)data + BYTES, bytes, MPI_BYTE, peer, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  DRIVER(cuMemcpyDtoH, got, data + BYTES, bytes);
  memset(sent, peer + 1, bytes);
  require(memcmp(got, sent, bytes) == 0, "the data");
}

/* A non-blocking stream waits for the last message, while the ones before come from ever new allocations.
 * Rank 0 makes the copies, and rank 1 is alone in freeing memory. */
static void receive_beside_a_waiting_stream(CUdeviceptr data, int rank) {
  enum { ROUNDS = 8, LONG = 1 << 20 };
  CUstream stream = NULL;
  DRIVER(cuMemsetD32, data, 0, 1);
  DRIVER(cuStreamSynchronize, NULL);
  DRIVER(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  if (rank == 0) DRIVER(cuStreamWaitValue32, stream, data, ROUNDS, CU_STREAM_WAIT_VALUE_EQ);
  for (int round = 1; round <= ROUNDS && rank == 0; round++)
    MPI_Recv((void *)data, LONG, MPI_BYTE, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int round = 1; round <= ROUNDS && rank == 1; round++) {
    CUdeviceptr fresh = 0;
    DRIVER(cuMemAlloc, &fresh, LONG);
    DRIVER(cuMemsetD32, fresh, round, LONG / 4);
    DRIVER(cuStreamSynchronize, NULL);
    MPI_Send((void *)fresh, LONG, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
    DRIVER(cuMemFree, fresh);
  }
  DRIVER(cuStreamSynchronize, stream);
}

/* The barriers let the library find its memory gone, while it has mappings to close. */
static void reset_device(void) {
  CUdevice device = 0;
  DRIVER(cuCtxGetDevice, &device);
  DRIVER(cuDevicePrimaryCtxReset, device);
  for (int round = 0; round < 10; round++) {
    usleep(1000);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

static void compute(void *unused) {
  (void)unused;
  usleep(200 * 1000);
}

/* Work that the messages do not depend on keeps the default stream busy. */
static void exchange_beside_other_work(CUdeviceptr data, int rank) {
  for (int round = 0; round < 6; round++) {
    DRIVER(cuLaunchHostFunc, NULL, compute, NULL);
    MPI_Sendrecv((void *)data, 8, MPI_BYTE, rank ^ 1, 0, (char *)data + BYTES, 8, MPI_BYTE, rank ^ 1, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

static void print_queries(void) {
  char kinds[MPI_MAX_INFO_VAL];
  int length = sizeof kinds, found = 0, supported = 0;
  MPI_Info info;
  MPI_Comm_get_info(MPI_COMM_WORLD, &info);
  MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &found);
  MPI_Info_free(&info);
  MPIX_GPU_query_support(MPIX_GPU_SUPPORT_CUDA, &supported);
  printf("%d %d %s\n", MPIX_Query_cuda_support(), supported, kinds);
}

int main(int argc, char **argv) {
  const char *when = argc > 1 ? argv[1] : "never";
  CUdeviceptr data = strcmp(when, "early") == 0 ? allocate(0) : 0;
  int rank = 0, count = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *library = getenv("TEST_LOAD");
  require(library == NULL || dlopen(library, RTLD_NOW) != NULL, "TEST_LOAD");
  char *host = calloc(1, BYTES);
  MPI_Bcast(host, BYTES, MPI_BYTE, 0, MPI_COMM_WORLD);
  free(host);
  if (strcmp(when, "late") == 0) {
    __typeof__(cuDeviceGetCount) *count_devices = symbol("cuDeviceGetCount");
    bool uses_ucx = getenv("HALYARD_TRANSPORT") != NULL; /* whose CUDA module calls cuInit */
    require(uses_ucx || count_devices(&count) == CUDA_ERROR_NOT_INITIALIZED, "MPI leaves CUDA unstarted");
    data = allocate(rank);
  }
  for (int shift = 0; data != 0 && shift <= 20; shift += 10) {
    exchange(data, rank, rank ^ 1, 8 << shift);
    exchange(data, rank, rank, 8 << shift);
  }
  if (argc > 2 && strcmp(argv[2], "waiting") == 0)
    receive_beside_a_waiting_stream(data != 0 ? data : allocate(rank), rank);
  if (argc > 2 && strcmp(argv[2], "reset") == 0) reset_device();
  if (argc > 2 && strcmp(argv[2], "busy") == 0) exchange_beside_other_work(data, rank);
  if (rank == 0) print_queries();
  return MPI_Finalize();
}
