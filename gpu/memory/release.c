#include "gpu/memory/release.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "gpu/memory/fabric.h"
#include "gpu/nccl.h"
#include "runtime/base/error.h"
#include "runtime/base/settings.h"
#include "runtime/engine/work.h"

typedef struct release {
  hy_work work;
  hy_completion done;
  hy_link link; /* while it is put off */
  int device;
  void *address;
  int64_t fabric_bytes;
  bool is_mapping, made;
  /* For hy_gpu_release_by. */
  void (*call)(void *thing);
  hy_completion *after_call;
} release;

static hy_link put_off = HY_LIST_INIT(put_off);
static int running;
static bool found_library; /* whose kernels wait for other ranks */
/* Held from the look at hy_device_remote_waits until the driver call has returned. */
static pthread_mutex_t call_mutex = PTHREAD_MUTEX_INITIALIZER;

static int is_nvshmem(struct dl_phdr_info *library, size_t bytes, void *unused) {
  (void)bytes;
  (void)unused;
  return strstr(library->dlpi_name, "libnvshmem") != NULL;
}

bool hy_gpu_has_waiting_kernels(void) {
  if (hy_settings.gpu_waiting_kernels != HY_WAITING_KERNELS_AUTO)
    return hy_settings.gpu_waiting_kernels == HY_WAITING_KERNELS_YES;
  found_library = found_library || hy_nccl_used_by_application() || dl_iterate_phdr(is_nvshmem, NULL) != 0 ||
                  dlsym(RTLD_DEFAULT, "nvshmem_malloc") != NULL;
  return found_library;
}

bool hy_gpu_maps_buffers(void) {
  return !found_library && hy_settings.gpu_waiting_kernels != HY_WAITING_KERNELS_YES;
}

static void give_back(const release *r) {
  CUdeviceptr address = (CUdeviceptr)r->address;
  if (r->call != NULL) {
    r->call(r->address);
  } else if (r->fabric_bytes == 0) {
    (r->is_mapping ? hy_cuda.cuIpcCloseMemHandle : hy_cuda.cuMemFree)(address);
  } else {
    if (!r->is_mapping)
      hy_cuda.cuCtxSynchronize(); /* as cuMemFree does, for the program's kernels that use it */
    hy_fabric_unmap(address, r->fabric_bytes);
  }
}

static int call_driver(hy_work *work) {
  release *r = HY_CONTAINER(work, release, work);
  pthread_mutex_lock(&call_mutex);
  r->made = __atomic_load_n(&hy_device_remote_waits, __ATOMIC_RELAXED) == 0;
  /* The program may have reset the device, which took everything with it. */
  if (r->made && hy_gpu_has_context(r->device) && hy_gpu_push(r->device) == MPI_SUCCESS) {
    give_back(r);
    hy_gpu_pop();
  }
  pthread_mutex_unlock(&call_mutex);
  return MPI_SUCCESS;
}

static void start_all(void) {
  HY_LIST_EACH (link, &put_off) {
    release *r = HY_CONTAINER(link, release, link);
    if (hy_device_remote_waits > 0 || hy_work_start(&r->work, &r->done) != HY_PENDING) return;
    hy_list_remove(link);
    running++;
  }
}

static void start_if_safe(void) {
  if (!hy_list_empty(&put_off) && !hy_gpu_has_waiting_kernels()) start_all();
}

static void on_called(hy_completion *done, int err) {
  (void)err;
  release *r = HY_CONTAINER(done, release, done);
  running--;
  if (r->made && r->after_call != NULL) r->after_call->run(r->after_call, MPI_SUCCESS);
  if (r->made)
    free(r);
  else
    hy_list_append(&put_off, &r->link);
  start_if_safe();
}

static void add(release what) {
  release *r = hy_allocate_or_abort(sizeof *r);
  *r = what;
  r->work = (hy_work){.run = call_driver, .series = &put_off};
  r->done.run = on_called;
  hy_list_append(&put_off, &r->link);
  start_if_safe();
}

void hy_gpu_release_memory(int device, void *address) {
  add((release){.device = device, .address = address, .fabric_bytes = hy_fabric_retire(address)});
}

void hy_gpu_release_mapping(int device, void *address, int64_t fabric_bytes) {
  add((release){.device = device, .address = address, .fabric_bytes = fabric_bytes, .is_mapping = true});
}

void hy_gpu_release_by(int device, void (*call)(void *), void *thing, hy_completion *done) {
  add((release){.device = device, .address = thing, .call = call, .after_call = done});
}

bool hy_gpu_closes_are_blocked(void) {
  if (hy_device_remote_waits == 0) return false;
  HY_LIST_EACH (link, &put_off) {
    if (HY_CONTAINER(link, release, link)->is_mapping) return true;
  }
  return false;
}

bool hy_gpu_releases_are_running(void) { return running > 0; }

void hy_gpu_finish_releases(void) {
  /* Only a poll notices that a stream has passed its wait. */
  if (!hy_list_empty(&put_off) && hy_device_remote_waits > 0) hy_progress();
  start_all();
  HY_WAIT_UNTIL(running == 0);
}

void hy_gpu_free(int device, void *address) {
  hy_gpu_release_memory(device, address);
  hy_gpu_finish_releases();
}

/* A release that takes the mutex after hy_gpu_await_frees sees the new count. */
void hy_gpu_stop_frees(void) { __atomic_add_fetch(&hy_device_remote_waits, 1, __ATOMIC_RELAXED); }

void hy_gpu_await_frees(void) {
  pthread_mutex_lock(&call_mutex);
  pthread_mutex_unlock(&call_mutex);
}

void hy_gpu_allow_frees(void) {
  if (__atomic_sub_fetch(&hy_device_remote_waits, 1, __ATOMIC_RELAXED) == 0) start_if_safe();
}
