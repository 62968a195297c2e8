/* A job of one process that no launcher started. */
#include <sys/random.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/job/launcher.h"
#include "runtime/job/pmi/connection.h"
#include "runtime/job/store.h"

static hy_store store;

static int start(hy_bytes *name) {
  uint64_t random = 0;
  if (getentropy(&random, sizeof random) != 0) return hy_fail(MPI_ERR_OTHER, "getrandom failed: %m");
  hy_wire_encode(name, &random, sizeof random);
  hy_job.rank = 0;
  hy_job.size = 1;
  return MPI_SUCCESS;
}

static bool locate(int *hosts) {
  hosts[0] = 0;
  return true;
}

static int put(const char *key, const void *data, size_t bytes) {
  hy_bytes text = {0};
  hy_wire_encode(&text, data, bytes);
  hy_store_set(&store, key, hy_bytes_front(&text));
  hy_bytes_free(&text);
  return MPI_SUCCESS;
}

static int fence(bool collect, void (*idle)(void)) {
  (void)collect, (void)idle;
  return MPI_SUCCESS;
}

static int get(int rank, const char *key, hy_bytes *value) {
  const char *text = hy_store_get(&store, key);
  if (text == NULL) return hy_fail(MPI_ERR_OTHER, "rank %d has not published \"%s\"", rank, key);
  hy_wire_decode(value, text);
  return MPI_SUCCESS;
}

/* It may have started an mpirun in order to spawn. */
static void finish(void) {
  if (hy_pmi_connected()) hy_launcher_pmi.finish();
}

static void abort_job(int status) {
  if (hy_pmi_connected()) hy_pmi_abort(status);
}

const hy_launcher hy_launcher_none = {start, locate, put, fence, get, finish, abort_job};
