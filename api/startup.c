#include "api/startup.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/environment.h"
#include "coll/calls/inspect.h"
#include "coll/calls/internal.h"
#include "coll/comm/addresses.h"
#include "coll/comm/dynamic/dynamic.h"
#include "coll/nccl/offload.h"
#include "gpu/query.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/base/system/streams.h"
#include "runtime/base/trace.h"
#include "runtime/datatype/type.h"
#include "runtime/diagnosis/check/signatures.h"
#include "runtime/diagnosis/hang/relay.h"
#include "runtime/diagnosis/inspect.h"
#include "runtime/diagnosis/leaks.h"
#include "runtime/diagnosis/time/timing.h"
#include "runtime/engine/lock.h"
#include "runtime/job/job.h"
#include "runtime/job/services.h"
#include "runtime/object/attribute.h"
#include "runtime/object/kinds/info.h"
#include "runtime/p2p/calls/p2p.h"
#include "topo/job_seats.h"
#include "transports/transports.h"

static enum { NOT_STARTED, STARTING, RUNNING, FAILED, LEFT_JOB } runtime;
static enum { BEFORE_INIT, INITIALIZED, FINALIZING, FINALIZED } world;
static int thread_level = MPI_THREAD_MULTIPLE;
static pthread_t main_thread;
static pid_t session_owner; /* the process that first used a session, or 0 */
static enum { NOT_EXITING, EXITING, EXITING_WITH_FAILURE } exiting;

/* In order. Everything that peers need must be published before the transports' fence. */
static int start_parts(bool for_threads) {
  hy_reserve_standard_streams();
  int err = hy_settings_load();
  if (err == MPI_SUCCESS) err = hy_job_start();
  if (err == MPI_SUCCESS && hy_job.rank == 0) hy_settings_warn_unknown();
  if (err == MPI_SUCCESS) err = hy_types_start();
  if (err == MPI_SUCCESS) err = hy_peers_create();
  if (err == MPI_SUCCESS && (hy_settings.log & HY_LOG_PATHS) != 0 && hy_trace_observer == NULL)
    hy_trace_observer = hy_trace_report;
  if (err == MPI_SUCCESS) hy_transfers_start();
  hy_relay_start();
  hy_signatures_start();
  hy_object_predefine(&hy_message_no_proc.object);
  if (err == MPI_SUCCESS) hy_gpu_start();
  if (err == MPI_SUCCESS) err = hy_self_publish();
  if (err == MPI_SUCCESS) err = hy_nccl_offload_start();
  if (err == MPI_SUCCESS) err = hy_transports_start(for_threads);
  if (err == MPI_SUCCESS) err = hy_job_read_first_notice();
  if (err == MPI_SUCCESS) err = hy_nccl_offload_read_rules();
  if (err == MPI_SUCCESS) err = hy_environment_describe(hy_info_env, 0, NULL);
  if (err == MPI_SUCCESS && hy_settings.check != 0) {
    /* Only calls that hold the process lock note their handles. */
    hy_lock_enable();
    hy_lock_merge_all();
  }
  if (err == MPI_SUCCESS && hy_timing_is_wanted()) err = hy_timing_start(hy_comm_is_spawned());
  hy_inspecting = hy_settings.check != 0 || hy_timing;
  return err;
}

static int start_runtime(bool for_threads) {
  HY_WAIT_UNTIL(runtime != STARTING); /* another thread is in here, waiting for the job */
  if (runtime == FAILED) return hy_fail(MPI_ERR_OTHER, "an earlier attempt to start MPI failed");
  if (runtime != NOT_STARTED) return MPI_SUCCESS;
  runtime = STARTING;
  main_thread = pthread_self();
  int err = start_parts(for_threads);
  runtime = err == MPI_SUCCESS ? RUNNING : FAILED;
  return err;
}

/* Collective over the job. */
static int leave_job(void) {
  if (hy_device != NULL) hy_device->triggers_stop();
  if (hy_timing) hy_timing_finish();
  int err = hy_transports_quiesce();
  hy_job_finish();
  runtime = LEFT_JOB;
  return err;
}

/* A first session may follow MPI_Finalize, and need addresses from a launcher that has hung up by then.
 * Staying in its job until exit is no way out: Hydra kills all ranks if one then calls _exit or exec. So the
 * ranks also agree here to leave now, unless one has a session open. */
static int keep_job_values(bool *stays) {
  if (!hy_job_hangs_up()) return MPI_SUCCESS;
  int64_t models = hy_active_models;
  int err = hy_coll_allreduce(hy_comm_world, &models, 1, MPI_MAX);
  *stays = models > 1;
  return err != MPI_SUCCESS || *stays ? err : hy_addresses_keep();
}

/* A process may open another session at any time, so only its exit ends its part in the job. The program's
 * own exit handlers may run before ours or after it, so it leaves at the later of the exit and the last
 * finalization. One that fails must not wait for the others. */
static void note_models(void) {
  static bool was_idle;
  if (runtime != RUNNING || getpid() != session_owner) return;
  bool idle = hy_active_models == 0;
  if (idle != was_idle) hy_job_tell_idle(idle);
  was_idle = idle;
  if (!idle || exiting == NOT_EXITING) return;
  if (exiting == EXITING) leave_job();
  hy_job_finish();
  runtime = LEFT_JOB;
}

static void note_exit(int status, void *unused) {
  (void)unused;
  if (getpid() != session_owner) return;
  hy_enter_any_time("exit", HY_LOCK_ALL);
  exiting = status == 0 ? EXITING : EXITING_WITH_FAILURE;
  note_models();
  hy_leave();
}

static void note_quick_exit(void) { note_exit(0, NULL); }

/* Follows the end of the world model or of a session. */
static void settle(void) {
  hy_transports_flush();
  if (hy_active_models == 0) hy_nccl_offload_stop();
  if (hy_active_models == 0 && hy_device != NULL) hy_device->trim();
  note_models();
}

static int grant_level(int required) {
  if (required <= MPI_THREAD_SINGLE) return MPI_THREAD_SINGLE;
  if (required <= MPI_THREAD_FUNNELED) return MPI_THREAD_FUNNELED;
  return required <= MPI_THREAD_SERIALIZED ? MPI_THREAD_SERIALIZED : MPI_THREAD_MULTIPLE;
}

int hy_init(int required, int *provided) {
  if (world == FINALIZED)
    return hy_fail(MPI_ERR_OTHER, "MPI_Finalize has been called; only sessions can start MPI again");
  if (world != BEFORE_INIT) return hy_fail(MPI_ERR_OTHER, "MPI has already been initialised");
  int level = grant_level(required);
  if (level == MPI_THREAD_MULTIPLE) hy_lock_enable();
  int err = start_runtime(level == MPI_THREAD_MULTIPLE);
  if (err == MPI_SUCCESS) err = hy_comm_predefine();
  if (err != MPI_SUCCESS) return err;
  world = INITIALIZED;
  __atomic_fetch_add(&hy_active_models, 1, __ATOMIC_RELAXED);
  note_models();
  main_thread = pthread_self();
  thread_level = level;
  hy_program_has_threads |= level != MPI_THREAD_SINGLE;
  if (provided != NULL) *provided = level;
  return hy_comm_meet_parent();
}

int hy_finalize(void) {
  if (world == BEFORE_INIT) return hy_fail(MPI_ERR_OTHER, "MPI_Init has not been called");
  if (world != INITIALIZED) return hy_fail(MPI_ERR_OTHER, "MPI_Finalize has already been called");
  /* MPI still works inside these callbacks (MPI-5.0 11.2.4). */
  world = FINALIZING;
  int err = hy_attributes_clear(&hy_comm_self->scope.object);
  if (err == MPI_SUCCESS) err = hy_attributes_clear(&hy_comm_world->scope.object);
  if (err != MPI_SUCCESS) {
    world = INITIALIZED;
    return err;
  }
  if (hy_settings.check != 0) hy_coll_inspect_end(hy_comm_world);
  bool stays = session_owner != 0;
  err = keep_job_values(&stays);
  if (err == MPI_SUCCESS && !stays) err = leave_job();
  if (err == MPI_SUCCESS && hy_active_models == 1) hy_leaks_report();
  hy_comm_withdraw();
  world = FINALIZED;
  __atomic_fetch_sub(&hy_active_models, 1, __ATOMIC_RELAXED);
  settle();
  return err;
}

int hy_initialized(int *flag) {
  *flag = world != BEFORE_INIT;
  return MPI_SUCCESS;
}

int hy_finalized(int *flag) {
  *flag = world == FINALIZED;
  return MPI_SUCCESS;
}

int hy_query_thread(int *provided) {
  *provided = thread_level;
  return MPI_SUCCESS;
}

int hy_is_thread_main(int *flag) {
  *flag = pthread_equal(main_thread, pthread_self()) != 0;
  return MPI_SUCCESS;
}

int hy_abort(int errorcode) {
  char message[64];
  snprintf(message, sizeof message, "MPI_Abort was called with error code %d", errorcode);
  hy_job_abort(errorcode, message);
}

int hy_session_init(const hy_info *info, hy_errhandler *errhandler, hy_session **out) {
  hy_lock_enable();
  int err = start_runtime(hy_session_asks_for_threads(info));
  if (err != MPI_SUCCESS) return err;
  if (session_owner == 0 && (on_exit(note_exit, NULL) != 0 || at_quick_exit(note_quick_exit) != 0))
    return hy_fail_memory("an exit handler");
  session_owner = getpid();
  err = hy_session_create(info, errhandler, out);
  note_models();
  return err;
}

int hy_session_finalize(hy_session **session) {
  int err = hy_session_close(*session);
  if (err != MPI_SUCCESS) return err;
  *session = NULL;
  settle();
  if (hy_active_models == 0) hy_leaks_report();
  return MPI_SUCCESS;
}
