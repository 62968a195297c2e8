/* The client of PMIx, which PRRTE and Slurm's pmix plug-in serve. It uses none of PMIx's macros or helper
 * functions, because each version lacks some of those of the next. */
#include <pmix.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/base/error.h"
#include "runtime/base/system/library.h"
#include "runtime/job/launcher.h"
#include "runtime/job/pmi/wire.h"
#include "runtime/job/store.h"

#define CALLS(X) \
  X(Init)        \
  X(Finalize) X(Abort) X(Put) X(Commit) X(Fence_nb) X(Get) X(Error_string)
#define FIELD(name) __typeof__(PMIx_##name) *name;
#define SYMBOL(name) {"PMIx_" #name, &pmix.name, false},

static struct { CALLS(FIELD) } pmix;
static pmix_proc_t self;

static int check(pmix_status_t status, const char *call) {
  if (status == PMIX_SUCCESS) return MPI_SUCCESS;
  return hy_fail(MPI_ERR_OTHER, "%s failed: %s", call, pmix.Error_string(status));
}

static pmix_info_t flag(const char *key) {
  pmix_info_t info = {.value = {.type = PMIX_BOOL, .data.flag = true}};
  snprintf(info.key, sizeof info.key, "%s", key);
  return info;
}

static void release(pmix_value_t *value) {
  if (value->type == PMIX_STRING) free(value->data.string);
  if (value->type == PMIX_BYTE_OBJECT) free(value->data.bo.bytes);
  free(value);
}

/* Returns NULL unless the rank has a value of that type under the key. With PMIX_OPTIONAL as `reach` it looks
 * only in this process, and with PMIX_IMMEDIATE also at the server. Neither waits for a key to appear. */
static pmix_value_t *acquire(pmix_rank_t rank, const char *key, pmix_data_type_t type, const char *reach) {
  pmix_proc_t owner = self;
  owner.rank = rank;
  pmix_info_t info = flag(reach);
  pmix_value_t *value = NULL;
  if (pmix.Get(&owner, key, &info, 1, &value) != PMIX_SUCCESS || value == NULL) return NULL;
  if (value->type == type) return value;
  release(value);
  return NULL;
}

static bool get_number(pmix_rank_t rank, const char *key, const char *reach, int *out) {
  pmix_value_t *value = acquire(rank, key, PMIX_UINT32, reach);
  if (value == NULL) return false;
  *out = (int)value->data.uint32;
  release(value);
  return true;
}

static int start(hy_bytes *name) {
  const hy_symbol symbols[] = {CALLS(SYMBOL)};
  int err = hy_library_load("libpmix.so.2", symbols, HY_LENGTH(symbols));
  if (err == MPI_SUCCESS) err = check(pmix.Init(&self, NULL, 0), "PMIx_Init");
  if (err != MPI_SUCCESS) return err;
  hy_job.rank = (int)self.rank;
  if (!get_number(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_IMMEDIATE, &hy_job.size))
    return hy_fail(MPI_ERR_OTHER, "the PMIx server does not give the size of the job");
  get_number(PMIX_RANK_WILDCARD, PMIX_UNIV_SIZE, PMIX_OPTIONAL, &hy_job.universe_size);
  get_number(self.rank, PMIX_APPNUM, PMIX_OPTIONAL, &hy_job.appnum);
  hy_bytes_format(name, "%s", self.nspace);
  return MPI_SUCCESS;
}

/* A request takes about 30 us, so one for the whole map is worth trying before one for each rank. */
static bool read_map(int *hosts) {
  pmix_value_t *map = acquire(PMIX_RANK_WILDCARD, PMIX_ANL_MAP, PMIX_STRING, PMIX_OPTIONAL);
  if (map == NULL) return false;
  bool valid = hy_wire_parse_mapping(map->data.string, hy_job.size, hosts);
  release(map);
  return valid;
}

/* Not by PMIX_NODEID, because Slurm up to 24.11 gives every rank that of the node that asks. */
static bool locate(int *hosts) {
  if (read_map(hosts)) return true;
  hy_store seen = {0};
  int rank = 0, count = 0;
  for (pmix_value_t *name = NULL;
       rank < hy_job.size && (name = acquire(rank, PMIX_HOSTNAME, PMIX_STRING, PMIX_OPTIONAL)) != NULL;
       rank++) {
    hosts[rank] = hy_store_number(&seen, name->data.string, &count);
    release(name);
  }
  hy_store_clear(&seen);
  return rank == hy_job.size;
}

/* A last byte is added, because PMIx takes an empty value for a missing one. */
static int put(const char *key, const void *data, size_t bytes) {
  hy_bytes padded = {0};
  hy_bytes_append(&padded, data, bytes);
  pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {hy_bytes_front(&padded), bytes + 1}};
  int err = check(pmix.Put(PMIX_GLOBAL, key, &value), "PMIx_Put");
  hy_bytes_free(&padded);
  return err;
}

static int get(int rank, const char *key, hy_bytes *out) {
  pmix_value_t *value = acquire(rank, key, PMIX_BYTE_OBJECT, PMIX_IMMEDIATE);
  if (value == NULL) return hy_fail(MPI_ERR_OTHER, "the launcher did not give rank %d's \"%s\"", rank, key);
  hy_bytes_append(out, value->data.bo.bytes, value->data.bo.size - 1);
  release(value);
  return MPI_SUCCESS;
}

typedef struct fence_wait {
  sem_t done;
  pmix_status_t status;
} fence_wait;

/* Runs on PMIx's thread. */
static void end_fence(pmix_status_t status, void *argument) {
  fence_wait *wait = argument;
  wait->status = status;
  sem_post(&wait->done);
}

static int fence(bool collect, void (*idle)(void)) {
  int err = collect ? check(pmix.Commit(), "PMIx_Commit") : MPI_SUCCESS;
  if (err != MPI_SUCCESS) return err;
  fence_wait wait = {0};
  sem_init(&wait.done, 0, 0);
  pmix_info_t info = flag(PMIX_COLLECT_DATA);
  pmix_status_t started = pmix.Fence_nb(NULL, 0, collect ? &info : NULL, collect, end_fence, &wait);
  if (started != PMIX_SUCCESS) end_fence(started == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : started, &wait);
  while ((idle != NULL ? sem_trywait(&wait.done) : sem_wait(&wait.done)) != 0)
    if (idle != NULL) idle();
  sem_destroy(&wait.done);
  return check(wait.status, "PMIx_Fence");
}

static void finish(void) { pmix.Finalize(NULL, 0); }

static void abort_job(int status) { pmix.Abort(status, "MPI_Abort", NULL, 0); }

const hy_launcher hy_launcher_pmix = {start, locate, put, fence, get, finish, abort_job};
