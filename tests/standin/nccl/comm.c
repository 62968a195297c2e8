/* The life of a communicator. Making and destroying one wait for all its ranks; making one waits for the
 * whole GPU too. */
#include "tests/standin/nccl/comm.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct address {
  int process, file;
} address;

ncclResult_t ncclGetVersion(int *version) {
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char *ncclGetErrorString(ncclResult_t result) {
  static const char *const texts[] = {"no error",         "CUDA error",    "system error", "internal error",
                                      "invalid argument", "invalid usage", "remote error", "in progress"};
  return (size_t)result < HY_LENGTH(texts) ? texts[result] : "unknown error";
}

const char *ncclGetLastError(ncclComm_t comm) {
  (void)comm;
  return "";
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *id) {
  ncclResult_t planned = standin_note(__func__);
  if (planned != ncclSuccess) return planned;
  address made = {getpid(), memfd_create("nccl", MFD_CLOEXEC)};
  if (ftruncate(made.file, sizeof(meeting)) != 0) return ncclSystemError;
  *id = (ncclUniqueId){0};
  memcpy(id, &made, sizeof made);
  return ncclSuccess;
}

static bool shares_a_gpu(const struct ncclComm *comm) {
  for (int a = 0; a < comm->size; a++)
    for (int b = 0; b < a; b++)
      if (memcmp(&comm->meeting->members[a], &comm->meeting->members[b], sizeof *comm->meeting->members) == 0)
        return true;
  return false;
}

static void meet(ncclComm_t comm, address where) {
  char path[64];
  snprintf(path, sizeof path, "/proc/%d/fd/%d", where.process, where.file);
  comm->file = open(path, O_RDWR | O_CLOEXEC);
  comm->meeting = mmap(NULL, sizeof(meeting), PROT_READ | PROT_WRITE, MAP_SHARED, comm->file, 0);
  if (comm->meeting == MAP_FAILED) report("ncclCommInitRank got an id that no living process made");
  const char *host = getenv("NCCL_HOSTID");
  member *own = &comm->meeting->members[comm->rank];
  cuDeviceGetUuid(&own->gpu, comm->device);
  snprintf(own->host, sizeof own->host, "%s", host != NULL ? host : "");
  comm->meeting->joined++;
  while (comm->meeting->joined < comm->size) usleep(NAP_US);
  if (where.process == getpid()) close(where.file);
}

static void release(ncclComm_t comm) {
  munmap(comm->meeting, sizeof(meeting));
  close(comm->file);
  free(comm);
}

/* A rank that fails on request never meets the others, which go on waiting. */
ncclResult_t ncclCommInitRank(ncclComm_t *out, int size, ncclUniqueId id, int rank) {
  ncclResult_t planned = standin_note(__func__);
  if (planned != ncclSuccess) return planned;
  if (size > MAX_RANKS || rank < 0 || rank >= size) return ncclInvalidArgument;
  CUdevice device;
  if (cuCtxGetDevice(&device) != CUDA_SUCCESS || cuCtxSynchronize() != CUDA_SUCCESS)
    return ncclUnhandledCudaError;
  ncclComm_t comm = malloc(sizeof *comm);
  if (comm == NULL) return ncclSystemError;
  *comm = (struct ncclComm){.rank = rank, .size = size, .device = device};
  address where;
  memcpy(&where, &id, sizeof where);
  meet(comm, where);
  if (shares_a_gpu(comm)) {
    release(comm);
    return ncclInvalidUsage;
  }
  standin_adjust("communicators", 1);
  *out = comm;
  return ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  if (comm == NULL) return ncclInvalidArgument;
  *state = comm->failure;
  return ncclSuccess;
}

static ncclResult_t leave(ncclComm_t comm) {
  while (comm->in_use || comm->finished < comm->launched) usleep(NAP_US);
  comm->meeting->left++;
  while (!comm->aborted && comm->meeting->left < comm->size) usleep(NAP_US);
  release(comm);
  standin_adjust("communicators", -1);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) { return leave(comm); }

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  comm->aborted = true;
  return leave(comm);
}
