/* The client of PMI-1, which our mpirun, Hydra and Slurm's pmi2 plug-in serve. */
#include <limits.h>

#include "runtime/base/error.h"
#include "runtime/job/launcher.h"
#include "runtime/job/pmi/connection.h"

/* Slurm reads a request in one piece of at most 1,024 bytes, so values go in parts. */
enum { PART_BYTES = 320 };

static int start(hy_bytes *name) {
  int err = hy_pmi_ask("cmd=init pmi_version=1 pmi_subversion=1");
  if (err == MPI_SUCCESS) err = hy_pmi_ask("cmd=get_my_kvsname");
  if (err != MPI_SUCCESS) return err;
  hy_bytes_format(name, "%s", hy_pmi_field("kvsname"));
  if (hy_pmi_ask("cmd=get_appnum") == MPI_SUCCESS)
    hy_wire_number(hy_pmi_field("appnum"), 0, INT_MAX, &hy_job.appnum);
  if (hy_pmi_ask("cmd=get_universe_size") == MPI_SUCCESS)
    hy_wire_number(hy_pmi_field("size"), 1, INT_MAX, &hy_job.universe_size);
  return MPI_SUCCESS;
}

static bool locate(int *hosts) {
  return hy_pmi_ask("cmd=get kvsname=%s key=PMI_process_mapping", hy_job_name()) == MPI_SUCCESS &&
         hy_wire_parse_mapping(hy_pmi_field("value"), hy_job.size, hosts);
}

/* Each part starts with '+' if another follows, and with '.' if it is the last. */
static int put(const char *key, const void *data, size_t bytes) {
  int err = MPI_SUCCESS;
  for (size_t done = 0; err == MPI_SUCCESS && (done == 0 || done < bytes); done += PART_BYTES) {
    hy_bytes part = {0};
    if (bytes > 0) hy_wire_encode(&part, (const char *)data + done, hy_min(bytes - done, PART_BYTES));
    err = hy_pmi_ask("cmd=put kvsname=%s key=%s-%d-%zu value=%c%s", hy_job_name(), key, hy_job.rank,
                     done / PART_BYTES, bytes - done > PART_BYTES ? '+' : '.', hy_bytes_front(&part));
    hy_bytes_free(&part);
  }
  return err;
}

static int get(int rank, const char *key, hy_bytes *value) {
  for (int part = 0; part == 0 || *hy_pmi_field("value") == '+'; part++)
    if (hy_pmi_ask("cmd=get kvsname=%s key=%s-%d-%d", hy_job_name(), key, rank, part) != MPI_SUCCESS ||
        *hy_pmi_field("value") == '\0' || !hy_wire_decode(value, hy_pmi_field("value") + 1))
      return hy_fail(MPI_ERR_OTHER, "the launcher did not give rank %d's \"%s\"", rank, key);
  return MPI_SUCCESS;
}

/* PMI-1 sends only what is new. */
static int fence(bool collect, void (*idle)(void)) {
  (void)collect;
  return hy_pmi_await(HY_PMI_FENCE, "cmd=barrier_in", idle);
}

static void finish(void) { hy_pmi_ask("cmd=finalize"); }

const hy_launcher hy_launcher_pmi = {start, locate, put, fence, get, finish, hy_pmi_abort};
