#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/clock.h"
#include "runtime/diagnosis/where/failure.h"
#include "runtime/job/launcher.h"
#include "runtime/job/pmi/connection.h"
#include "runtime/job/services.h"
#include "runtime/job/store.h"

hy_job_facts hy_job = {.appnum = -1, .universe_size = -1};

static const hy_launcher *launcher = &hy_launcher_none;
static pid_t owner;  /* the process that speaks to the launcher, or 0; a forked child must not */
static pid_t member; /* the same, also after it has left the job */

static hy_bytes job_name;

static hy_bytes own_keys; /* texts of bytes.h */
static int (*find_copy)(int rank, hy_bytes *values);

const char *hy_job_name(void) { return launcher != &hy_launcher_none ? hy_bytes_front(&job_name) : NULL; }

bool hy_job_is_mpiruns(void) {
  return launcher == &hy_launcher_pmi &&
         strncmp(hy_job_name(), HY_WIRE_JOB_PREFIX, strlen(HY_WIRE_JOB_PREFIX)) == 0;
}

bool hy_job_is_own(void) { return member == getpid(); }

const char *hy_job_asked(const char *key) {
  char name[128];
  snprintf(name, sizeof name, HY_ASKED_PREFIX "%s", key);
  return owner != 0 && launcher == &hy_launcher_none ? NULL : getenv(name);
}

static const char *variable(const char *key) {
  const char *value = getenv(key);
  return value != NULL ? value : "";
}

/* The programs that a rank runs inherit its environment, and must not try to be that rank. PMI's variables
 * are removed. Those of PMIx and Slurm have other readers, so PMI_TAKEN notes which job they describe. */
static void describe_surroundings(char *text, size_t capacity) {
  snprintf(text, capacity, "%s/%s.%s", variable("PMIX_NAMESPACE"), variable("SLURM_JOB_ID"),
           variable("SLURM_STEP_ID"));
}

static void hide_launcher(void) {
  char surroundings[512];
  describe_surroundings(surroundings, sizeof surroundings);
  setenv("PMI_TAKEN", surroundings, 1);
  unsetenv("PMI_FD");
  unsetenv("PMI_PORT");
  unsetenv(HY_WIRE_SOCKET);
}

/* Whether a user typed this program into the shell of `srun --pty bash`. The shell has the step's variables,
 * but its other tasks do not run this program. An interactive shell gives each command a process group. */
static bool is_typed_into_step(void) {
  int task = 0;
  if (getenv("SLURM_PTY_PORT") == NULL) return false;
  /* A launcher that was typed into that shell has started a job of its own. */
  if (getenv("MPI_LOCALRANKID") != NULL || getenv("PMI_PORT") != NULL) return false;
  const char *job = getenv("PMIX_NAMESPACE");
  if (job != NULL && strncmp(job, "slurm.", strlen("slurm.")) != 0) return false;
  return !hy_wire_number(getenv("SLURM_TASK_PID"), 1, INT_MAX, &task) || getpgid(task) != getpgrp();
}

static int choose_launcher(void) {
  if (is_typed_into_step()) return MPI_SUCCESS;
  if (getenv("PMI_FD") != NULL || getenv("PMI_PORT") != NULL) {
    bool taken = false;
    int err = hy_pmi_connect(&taken);
    if (!taken) launcher = &hy_launcher_pmi;
    return err;
  }
  char surroundings[512];
  describe_surroundings(surroundings, sizeof surroundings);
  int tasks = 0;
  if (strcmp(variable("PMI_TAKEN"), surroundings) == 0) return MPI_SUCCESS;
  if (getenv("PMIX_NAMESPACE") != NULL)
    launcher = &hy_launcher_pmix;
  else if (hy_wire_number(getenv("SLURM_STEP_NUM_TASKS"), 2, INT_MAX, &tasks))
    return hy_fail(MPI_ERR_OTHER,
                   "srun started %d tasks that cannot find each other; add --mpi=pmix or --mpi=pmi2", tasks);
  return MPI_SUCCESS;
}

/* A launcher's pipe would make stdout hold whole lines back, and lose them when another rank ends the job. */
static void flush_output_by_line(void) {
  struct stat status;
  if (fstat(STDOUT_FILENO, &status) != 0 || S_ISREG(status.st_mode) || __fbufsize(stdout) == 1) return;
  setvbuf(stdout, NULL, _IOLBF, 0);
  fflush(stdout);
}

static int exchange_host_names(void) {
  char name[HOST_NAME_MAX + 1] = "";
  gethostname(name, sizeof name);
  int err = launcher->put("host", name, strlen(name));
  return err != MPI_SUCCESS ? err : launcher->fence(true, NULL);
}

static int find_hosts(void) {
  int *hosts = calloc(hy_job.size, sizeof *hosts);
  if (hosts == NULL) return hy_fail_memory("the job's hosts");
  hy_job.hosts = hosts;
  bool located = launcher->locate(hosts);
  int err = located ? MPI_SUCCESS : exchange_host_names(), count = 0;
  hy_store seen = {0};
  hy_bytes name = {0};
  for (int rank = 0; rank < hy_job.size && err == MPI_SUCCESS; rank++) {
    if (located)
      hy_bytes_format(&name, "%d", hosts[rank]);
    else
      err = launcher->get(rank, "host", &name);
    hosts[rank] = hy_store_number(&seen, hy_bytes_front(&name), &count);
    hy_bytes_clear(&name);
  }
  hy_bytes_free(&name);
  hy_store_clear(&seen);
  return err;
}

/* One frame, so that mpirun also learns of the program's file, which debuggers ask for. */
static void tell_process(void) {
  char location[HY_LOCATION_BYTES];
  if (!hy_job_is_mpiruns()) return;
  hy_location_write(&(hy_stack){1, {getauxval(AT_ENTRY)}}, NULL, location);
  hy_job_tell_location("started", location);
}

int hy_job_start(void) {
  int err = choose_launcher();
  if (err == MPI_SUCCESS) err = launcher->start(&job_name);
  if (err != MPI_SUCCESS) return err;
  for (const char *letter = hy_bytes_front(&job_name); *letter != '\0'; letter++)
    hy_job.id = hy_hash(hy_job.id, (unsigned char)*letter);
  member = owner = getpid();
  tell_process();
  if (launcher != &hy_launcher_none) {
    hide_launcher();
    flush_output_by_line();
  }
  return find_hosts();
}

int hy_job_put(const char *key, const void *data, size_t bytes) {
  hy_bytes_put_text(&own_keys, key);
  return launcher->put(key, data, bytes);
}

int hy_job_put_for_start(const char *key, const void *data, size_t bytes) {
  return launcher->put(key, data, bytes);
}

bool hy_job_hangs_up(void) { return launcher != &hy_launcher_none && !hy_job_is_mpiruns(); }

/* A copy is records of bytes.h: a key, a length and the bytes. */
void hy_job_copy_values(int rank, hy_bytes *out) {
  hy_bytes keys = own_keys, value = {0};
  for (const char *key = NULL; (key = hy_bytes_take_text(&keys, &(bool){false})) != NULL;
       hy_bytes_clear(&value)) {
    if (launcher->get(rank, key, &value) != MPI_SUCCESS) continue;
    hy_bytes_put_text(out, key);
    hy_bytes_put_number(out, (int64_t)hy_bytes_size(&value));
    hy_bytes_append(out, hy_bytes_front(&value), hy_bytes_size(&value));
  }
  hy_bytes_free(&value);
}

void hy_job_use_copies(int (*find)(int rank, hy_bytes *values)) { find_copy = find; }

static int get_copy(int rank, const char *key, hy_bytes *value) {
  hy_bytes values = {0};
  int err = find_copy(rank, &values);
  if (err != MPI_SUCCESS) return err;
  bool damaged = false;
  for (const char *name = NULL; (name = hy_bytes_take_text(&values, &damaged)) != NULL;) {
    size_t bytes = hy_bytes_take_number(&values, 0, (int64_t)hy_bytes_size(&values), &damaged);
    if (strcmp(name, key) == 0) {
      hy_bytes_append(value, hy_bytes_front(&values), bytes);
      return MPI_SUCCESS;
    }
    hy_bytes_consume(&values, bytes);
  }
  return hy_fail(MPI_ERR_OTHER, "rank %d has not published \"%s\"", rank, key);
}

int hy_job_fence(void (*idle)(void)) { return launcher->fence(true, idle); }

int hy_job_barrier(void (*idle)(void)) { return launcher->fence(false, idle); }

int hy_job_get(int rank, const char *key, void **data, size_t *bytes) {
  hy_bytes value = {0};
  int err = (find_copy != NULL ? get_copy : launcher->get)(rank, key, &value);
  if (err == MPI_SUCCESS) {
    *bytes = hy_bytes_size(&value);
    *data = memcpy(hy_allocate_or_abort(*bytes), hy_bytes_front(&value), *bytes);
  }
  hy_bytes_free(&value);
  return err;
}

void hy_job_finish(void) {
  if (owner != getpid()) return;
  owner = 0;
  launcher->finish();
}

bool hy_job_has_finished(void) { return owner == 0; }

enum { LOSS_GRACE_NS = 2000 * 1000 * 1000 };
static int64_t quiet_until_ns;

void hy_job_suspect_loss(void) {
  __atomic_store_n(&quiet_until_ns, hy_clock_ns() + LOSS_GRACE_NS, __ATOMIC_RELAXED);
}

static void announce_end(const char *message) {
  while (hy_clock_ns() < __atomic_load_n(&quiet_until_ns, __ATOMIC_RELAXED)) usleep(10000);
  if (ftrylockfile(stdout) == 0) fflush(stdout);
  if (message != NULL && hy_job.size > 0)
    dprintf(STDERR_FILENO, "halyard: rank %d: %s\n", hy_job.rank, message);
  else if (message != NULL)
    dprintf(STDERR_FILENO, "halyard: %s\n", message);
}

static __attribute__((noreturn)) void end_job(int status) {
  status = (status & 0xff) != 0 ? status & 0xff : 1; /* an abort never looks like success */
  if (hy_setting_peek(&hy_settings.debug) != 0) raise(SIGTRAP);
  if (owner == getpid()) launcher->abort(status);
  _exit(status);
}

void hy_job_abort(int status, const char *message) {
  announce_end(message);
  end_job(status);
}

void hy_job_fail(int status, const char *message, const hy_call_site *made) {
  announce_end(message);
  hy_failure_locate(made);
  end_job(status);
}
