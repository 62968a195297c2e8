/* The life of a communicator. Making and destroying one wait for all its ranks; making one waits for the
 * whole GPU too. */
#include "tests/standin/nccl/comm.h"

#include <fcntl.h>
#include <stdatomic.h>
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
  comm->id_file = where.process == getpid() ? where.file : -1;
  if (comm->meeting == MAP_FAILED) report("ncclCommInitRank got an id that no living process made");
  const char *host = getenv("NCCL_HOSTID");
  member *own = &comm->meeting->members[comm->rank];
  cuDeviceGetUuid(&own->gpu, comm->device);
  snprintf(own->host, sizeof own->host, "%s", host != NULL ? host : "");
  comm->meeting->joined++;
}

static void enter(ncclComm_t comm) {
  if (atomic_exchange(&comm->in_use, true)) report("two threads use one NCCL communicator");
}

static ncclResult_t advance_call(ncclComm_t comm) {
  ncclResult_t result = comm->unfinished(comm);
  if (result != ncclInProgress) comm->unfinished = NULL;
  return result;
}

ncclResult_t comm_begin(ncclComm_t comm, ncclResult_t (*advance)(ncclComm_t comm)) {
  if (comm->unfinished != NULL) report("an NCCL communicator was used while a call was in progress");
  enter(comm);
  comm->unfinished = advance;
  ncclResult_t result = ncclInProgress;
  while (comm->blocking && (result = advance_call(comm)) == ncclInProgress) usleep(NAP_US);
  comm->in_use = false;
  return result;
}

static ncclResult_t await_joins(ncclComm_t comm) {
  if (comm->meeting->joined < comm->size) return ncclInProgress;
  return shares_a_gpu(comm) ? ncclInvalidUsage : ncclSuccess;
}

/* A rank that fails on request never meets the others, which go on waiting. */
ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int size, ncclUniqueId id, int rank,
                                    ncclConfig_t *config) {
  ncclResult_t planned = standin_note("ncclCommInitRank");
  if (planned != ncclSuccess) return planned;
  if (size > MAX_RANKS || rank < 0 || rank >= size) return ncclInvalidArgument;
  CUdevice device;
  if (cuCtxGetDevice(&device) != CUDA_SUCCESS || cuCtxSynchronize() != CUDA_SUCCESS)
    return ncclUnhandledCudaError;
  ncclComm_t comm = malloc(sizeof *comm);
  if (comm == NULL) return ncclSystemError;
  *comm = (struct ncclComm){.rank = rank, .size = size, .device = device, .blocking = config->blocking != 0};
  address where;
  memcpy(&where, &id, sizeof where);
  meet(comm, where);
  standin_adjust("communicators", 1);
  *out = comm;
  return comm_begin(comm, await_joins);
}

ncclResult_t ncclCommInitRank(ncclComm_t *out, int size, ncclUniqueId id, int rank) {
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  return ncclCommInitRankConfig(out, size, id, rank, &config);
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *state) {
  if (comm == NULL) return ncclInvalidArgument;
  enter(comm);
  *state = comm->unfinished != NULL ? advance_call(comm) : comm->failure;
  comm->in_use = false;
  return ncclSuccess;
}

static ncclResult_t await_departures(ncclComm_t comm) {
  if (comm->finished < comm->launched) return ncclInProgress;
  if (!comm->finalized) comm->meeting->left++;
  comm->finalized = true;
  return comm->aborted || comm->meeting->left == comm->size ? ncclSuccess : ncclInProgress;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) { return comm_begin(comm, await_departures); }

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  comm->blocking = true;
  comm_begin(comm, await_departures);
  munmap(comm->meeting, sizeof(meeting));
  close(comm->file);
  if (comm->id_file >= 0 && !comm->aborted) close(comm->id_file); /* or a late rank may still look for it */
  free(comm->unlaunched);
  free(comm);
  standin_adjust("communicators", -1);
  return ncclSuccess;
}

/* NCCL's guide allows this only while no other thread is in a call. */
ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm->in_use) report("ncclCommAbort came while another thread was inside NCCL");
  comm->aborted = true;
  comm->unfinished = NULL;
  return ncclCommDestroy(comm);
}
